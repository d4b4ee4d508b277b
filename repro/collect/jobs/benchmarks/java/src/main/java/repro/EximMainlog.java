package repro;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;

/** Regroups the interleaved lines of an Exim mainlog into one transaction per message. */
public final class EximMainlog {
  /** Date, time, optional zone and process id, then a message id, short or (from Exim 4.97) long. */
  private static final Pattern MESSAGE_LINE =
      Pattern.compile(
          "\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d(?:\\.\\d+)? (?:[+-]\\d{4} )?(?:\\[\\d+] )?"
              + "(\\w{6}-(?:\\w{6}-\\w{2}|\\w{11}-\\w{4})) ");

  private EximMainlog() {}

  /** Emits (message id, line), and drops lines about no message, such as queue runs. */
  public static class ByMessage extends Mapper<LongWritable, Text, Text, Text> {
    private final Matcher matcher = MESSAGE_LINE.matcher("");
    private final Text id = new Text();

    @Override
    protected void map(LongWritable offset, Text line, Context context)
        throws IOException, InterruptedException {
      if (matcher.reset(line.toString()).lookingAt()) {
        id.set(matcher.group(1));
        context.write(id, line);
      }
    }
  }

  /** Writes a message's lines together, sorted as text, which puts them in order of time. */
  public static class Transaction extends Reducer<Text, Text, Text, Text> {
    @Override
    protected void reduce(Text id, Iterable<Text> values, Context context)
        throws IOException, InterruptedException {
      List<Text> lines = new ArrayList<>();
      values.forEach(line -> lines.add(new Text(line)));
      Collections.sort(lines);
      for (Text line : lines) {
        context.write(id, line);
      }
    }
  }
}
