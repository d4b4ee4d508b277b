package repro;

import java.io.IOException;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapred.ShuffleConsumerPlugin;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.MRConfig;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.task.reduce.Shuffle;
import org.apache.hadoop.util.ReflectionUtils;

/** Counts a job's tasks, which the local runner does not, and notes when its map phase ends. */
public final class Tasks {
  private static final String GROUP = "repro.Tasks";
  private static final String MAPPER = "repro.mapper.class";

  /** The local runner starts no reducer until every mapper is done, so this ends the map phase. */
  static final AtomicReference<Long> firstReducerNanos = new AtomicReference<>();

  private Tasks() {}

  static void watch(Job job) throws ClassNotFoundException {
    Configuration conf = job.getConfiguration();
    conf.setClass(MAPPER, job.getMapperClass(), Mapper.class);
    job.setMapperClass(CountedMapper.class);
    conf.set(MRConfig.SHUFFLE_CONSUMER_PLUGIN, CountedShuffle.class.getName());
    firstReducerNanos.set(null);
  }

  /** Counts itself, then hands the whole task to the job's own mapper. */
  public static class CountedMapper<A, B, C, D> extends Mapper<A, B, C, D> {
    @Override
    @SuppressWarnings("unchecked")
    public void run(Context context) throws IOException, InterruptedException {
      context.getCounter(GROUP, "MAPS").increment(1);
      Configuration conf = context.getConfiguration();
      Object mapper = ReflectionUtils.newInstance(conf.getClass(MAPPER, null), conf);
      ((Mapper<A, B, C, D>) mapper).run(context);
    }
  }

  /** Hadoop's own shuffle, which is the first thing that a reduce task does. */
  public static class CountedShuffle<K, V> extends Shuffle<K, V> {
    @Override
    public void init(ShuffleConsumerPlugin.Context context) {
      firstReducerNanos.compareAndSet(null, System.nanoTime());
      context.getReporter().incrCounter(GROUP, "REDUCES", 1);
      super.init(context);
    }
  }
}
