package repro;

import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.examples.RandomWriter;
import org.apache.hadoop.examples.WordCount;
import org.apache.hadoop.examples.terasort.TeraInputFormat;
import org.apache.hadoop.examples.terasort.TeraOutputFormat;
import org.apache.hadoop.examples.terasort.TeraSort;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Partitioner;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.KeyValueTextInputFormat;
import org.apache.hadoop.mapreduce.lib.input.SequenceFileInputFormat;
import org.apache.hadoop.mapreduce.lib.map.InverseMapper;
import org.apache.hadoop.mapreduce.lib.map.RegexMapper;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.output.SequenceFileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/**
 * The benchmark jobs by name. The main methods of Apache's examples exit the JVM or hide their Job,
 * so their mappers, reducers, formats and partitioners are put together here.
 */
final class Jobs {
  static final String RANGES = "_partition.lst";

  private Jobs() {}

  /** TeraSort writes its reducers' ranges to the file `ranges`. */
  static Job define(String name, Configuration conf, Path input, Path output, Path ranges) throws Throwable {
    Job job = Job.getInstance(conf, name);
    FileInputFormat.setInputPaths(job, input);
    FileOutputFormat.setOutputPath(job, output);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    switch (name) {
      case "wordcount": return wordCount(job);
      case "exim": return exim(job);
      case "terasort": return teraSort(job, ranges);
      case "grep": return grep(job);
      case "invertedindex": return invertedIndex(job);
      case "randomwriter": return randomWriter(job);
      default: throw new IllegalArgumentException("There is no job named " + name);
    }
  }

  private static Job wordCount(Job job) {
    job.setMapperClass(WordCount.TokenizerMapper.class);
    job.setCombinerClass(WordCount.IntSumReducer.class);
    job.setReducerClass(WordCount.IntSumReducer.class);
    job.setOutputValueClass(IntWritable.class);
    return job;
  }

  private static Job exim(Job job) {
    job.setMapperClass(EximMainlog.ByMessage.class);
    job.setReducerClass(EximMainlog.Transaction.class);
    return job;
  }

  /** The first of Grep's two jobs, which counts the matches. */
  private static Job grep(Job job) {
    job.getConfiguration().set(RegexMapper.PATTERN, "t[a-z]*e");
    job.setMapperClass(RegexMapper.class);
    job.setCombinerClass(LongSumReducer.class);
    job.setReducerClass(LongSumReducer.class);
    job.setOutputValueClass(LongWritable.class);
    job.setOutputFormatClass(SequenceFileOutputFormat.class);
    FileOutputFormat.setOutputPath(job, FileOutputFormat.getOutputPath(job).suffix("-counts"));
    return job;
  }

  /** Grep's second job, which puts the matches in one file, the most frequent first. */
  static Job grepSort(Configuration conf, Path output) throws IOException {
    Job job = Job.getInstance(conf, "grep-sort");
    FileInputFormat.setInputPaths(job, output.suffix("-counts"));
    FileOutputFormat.setOutputPath(job, output);
    job.setInputFormatClass(SequenceFileInputFormat.class);
    job.setMapperClass(InverseMapper.class);
    job.setSortComparatorClass(LongWritable.DecreasingComparator.class);
    job.setNumReduceTasks(1);
    return job;
  }

  private static Job invertedIndex(Job job) {
    job.setInputFormatClass(KeyValueTextInputFormat.class);
    job.setMapperClass(InvertedIndex.Words.class);
    job.setReducerClass(InvertedIndex.Postings.class);
    return job;
  }

  /** It has no input and no reducers, and its mapper is not public. */
  private static Job randomWriter(Job job) throws ClassNotFoundException {
    String mapper = RandomWriter.class.getName() + "$RandomMapper";
    job.setInputFormatClass(RandomSplits.class);
    job.setMapperClass(Class.forName(mapper).asSubclass(Mapper.class));
    job.setNumReduceTasks(0);
    job.setOutputKeyClass(BytesWritable.class);
    job.setOutputValueClass(BytesWritable.class);
    job.setOutputFormatClass(SequenceFileOutputFormat.class);
    return job;
  }

  private static Job teraSort(Job job, Path ranges) throws Throwable {
    job.setInputFormatClass(TeraInputFormat.class);
    job.setOutputFormatClass(TeraOutputFormat.class);
    // The partitioner is not public, and reads its split points from the working folder.
    String partitioner = TeraSort.class.getName() + "$TotalOrderPartitioner";
    job.setPartitionerClass(Class.forName(partitioner).asSubclass(Partitioner.class));
    TeraInputFormat.writePartitionFile(job, ranges);
    if (ranges.isAbsolute()) {
      job.addCacheFile(new URI(ranges.toUri() + "#" + RANGES));
    }
    return job;
  }
}
