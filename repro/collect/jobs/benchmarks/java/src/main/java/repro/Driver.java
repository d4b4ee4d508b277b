package repro;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.util.GenericOptionsParser;

/** A benchmark job as an ordinary program: hadoop jar jobs.jar JOB INPUT OUTPUT. */
public final class Driver {
  private Driver() {}

  public static void main(String[] words) throws Throwable {
    Configuration conf = new Configuration();
    String[] rest = new GenericOptionsParser(conf, words).getRemainingArgs();
    if (rest.length != 3) {
      throw new IllegalArgumentException("Give a job, its input and its output.");
    }
    // A CPU class's flags are added to the cluster's own, which may set the heap.
    for (String key : new String[] {"mapreduce.map.java.opts", "mapreduce.reduce.java.opts"}) {
      if (conf.get("repro.java.opts") != null) {
        conf.set(key, conf.get(key, conf.get("mapred.child.java.opts", "")) + " " + conf.get("repro.java.opts"));
      }
    }
    Path output = new Path(rest[2]);
    if (output.getFileSystem(conf).exists(output)) {
      throw new IllegalArgumentException("The output " + output + " exists already.");
    }
    Path ranges = output.getFileSystem(conf).makeQualified(output.suffix("-ranges"));
    Job job = Jobs.define(rest[0], conf, new Path(rest[1]), output, ranges);
    job.setJarByClass(Driver.class);
    boolean succeeded = job.waitForCompletion(true);
    if (succeeded && rest[0].equals("grep")) {
      succeeded = Jobs.grepSort(conf, output).waitForCompletion(true);
      output.getFileSystem(conf).delete(output.suffix("-counts"), true);
    }
    if (rest[0].equals("terasort")) {
      output.getFileSystem(conf).delete(ranges, false);
    }
    System.exit(succeeded ? 0 : 1);
  }
}
