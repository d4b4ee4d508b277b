package repro;

import java.io.IOException;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.examples.RandomWriter;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.InputFormat;
import org.apache.hadoop.mapreduce.InputSplit;
import org.apache.hadoop.mapreduce.JobContext;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.RecordReader;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.util.ReflectionUtils;

/** RandomWriter's own input format, given back the number of mappers that the local runner resets to 1. */
public class RandomSplits extends InputFormat<Text, Text> {
  @Override
  public List<InputSplit> getSplits(JobContext job) throws IOException, InterruptedException {
    Configuration conf = job.getConfiguration();
    conf.set(MRJobConfig.NUM_MAPS, conf.get("repro.mappers"));
    return apaches(conf).getSplits(job);
  }

  @Override
  public RecordReader<Text, Text> createRecordReader(InputSplit split, TaskAttemptContext task)
      throws IOException, InterruptedException {
    return apaches(task.getConfiguration()).createRecordReader(split, task);
  }

  @SuppressWarnings("unchecked")
  private static InputFormat<Text, Text> apaches(Configuration conf) {
    Class<?> format = conf.getClassByNameOrNull(RandomWriter.class.getName() + "$RandomInputFormat");
    return (InputFormat<Text, Text>) ReflectionUtils.newInstance(format, conf);
  }
}
