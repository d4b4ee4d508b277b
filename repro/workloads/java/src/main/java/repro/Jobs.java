package repro;

import org.apache.hadoop.examples.WordCount;
import org.apache.hadoop.examples.terasort.TeraInputFormat;
import org.apache.hadoop.examples.terasort.TeraOutputFormat;
import org.apache.hadoop.examples.terasort.TeraSort;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Partitioner;

/**
 * The benchmark jobs by name. The main methods of Apache's examples exit the JVM or hide their Job,
 * so their mappers, reducers, formats and partitioners are put together here.
 */
final class Jobs {
  private Jobs() {}

  static void define(String name, Job job) throws Throwable {
    job.setJobName(name);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    switch (name) {
      case "wordcount" -> wordCount(job);
      case "exim" -> exim(job);
      case "terasort" -> teraSort(job);
      default -> throw new IllegalArgumentException("There is no job named " + name);
    }
  }

  private static void wordCount(Job job) {
    job.setMapperClass(WordCount.TokenizerMapper.class);
    job.setCombinerClass(WordCount.IntSumReducer.class);
    job.setReducerClass(WordCount.IntSumReducer.class);
    job.setOutputValueClass(IntWritable.class);
  }

  private static void exim(Job job) {
    job.setMapperClass(EximMainlog.ByMessage.class);
    job.setReducerClass(EximMainlog.Transaction.class);
  }

  private static void teraSort(Job job) throws Throwable {
    job.setInputFormatClass(TeraInputFormat.class);
    job.setOutputFormatClass(TeraOutputFormat.class);
    // The partitioner is not public, and reads its split points from the working folder.
    String partitioner = TeraSort.class.getName() + "$TotalOrderPartitioner";
    job.setPartitionerClass(Class.forName(partitioner).asSubclass(Partitioner.class));
    TeraInputFormat.writePartitionFile(job, new Path("_partition.lst"));
  }
}
