package repro;

import java.io.IOException;
import java.util.HashSet;
import java.util.Set;
import java.util.StringTokenizer;
import java.util.TreeSet;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;

/** For each word, the documents that hold it. A document is a line: its name, a tab, and its text. */
public final class InvertedIndex {
  private InvertedIndex() {}

  /** Emits (word, document) once for each distinct word of a document. */
  public static class Words extends Mapper<Text, Text, Text, Text> {
    private final Text word = new Text();

    @Override
    protected void map(Text document, Text text, Context context) throws IOException, InterruptedException {
      Set<String> seen = new HashSet<>();
      for (StringTokenizer tokens = new StringTokenizer(text.toString()); tokens.hasMoreTokens(); ) {
        String token = tokens.nextToken();
        if (seen.add(token)) {
          word.set(token);
          context.write(word, document);
        }
      }
    }
  }

  /** Writes a word's documents in order, with spaces between them. */
  public static class Postings extends Reducer<Text, Text, Text, Text> {
    @Override
    protected void reduce(Text word, Iterable<Text> values, Context context)
        throws IOException, InterruptedException {
      Set<String> documents = new TreeSet<>();
      values.forEach(document -> documents.add(document.toString()));
      context.write(word, new Text(String.join(" ", documents)));
    }
  }
}
