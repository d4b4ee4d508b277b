package repro;

import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapreduce.Counter;
import org.apache.hadoop.mapreduce.CounterGroup;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.util.VersionInfo;

/**
 * Runs jobs on Hadoop's LocalJobRunner, one after another in one warm JVM. A request is a line of
 * JSON on standard input, and its reply a line on standard output. A request with no job resets the
 * heap and asks for the versions. The JVM halts when its input closes, so it never outlives its parent.
 */
public final class Runner {
  private static final Gson GSON = new Gson();
  private static final List<MemoryPoolMXBean> HEAP =
      ManagementFactory.getMemoryPoolMXBeans().stream().filter(p -> p.getType() == MemoryType.HEAP).toList();

  private record Request(String job, String input, String output, Map<String, String> conf) {}

  private Runner() {}

  public static void main(String[] args) throws IOException {
    PrintStream replies = System.out;
    System.setOut(System.err); // TeraSort prints its timings.
    ExecutorService worker = Executors.newSingleThreadExecutor();
    try (var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
      requests.lines().forEach(line -> worker.execute(() -> replies.println(GSON.toJson(answer(line)))));
    } finally {
      Runtime.getRuntime().halt(0);
    }
  }

  private static Map<String, Object> answer(String line) {
    long start = System.nanoTime();
    try {
      Request request = GSON.fromJson(line, Request.class);
      return request.job() == null ? reset() : run(request, start);
    } catch (Throwable error) {
      error.printStackTrace();
      return Map.of("succeeded", false);
    }
  }

  /** Every job starts from an empty heap, so none pays for the garbage of the one before. */
  private static Map<String, Object> reset() {
    FileSystem.clearStatistics(); // Hadoop's byte counts are kept for the whole JVM.
    // Each reduce task registers metrics under a random name and leaves them, until two names collide.
    DefaultMetricsSystem.shutdown();
    DefaultMetricsSystem.initialize("JobTracker");
    System.gc();
    HEAP.forEach(MemoryPoolMXBean::resetPeakUsage);
    String java = System.getProperty("java.vm.name") + " " + System.getProperty("java.version");
    return Map.of("hadoop", VersionInfo.getVersion(), "java", java);
  }

  private static Map<String, Object> run(Request request, long start) throws Throwable {
    Map<String, Long> counters = new TreeMap<>();
    Path output = new Path(request.output());
    Path input = new Path(request.input());
    Job job = Jobs.define(request.job(), configuration(request), input, output, new Path(Jobs.RANGES));
    Tasks.watch(job);
    boolean succeeded = complete(job, "", counters);
    Tasks.firstReducerNanos.compareAndSet(null, System.nanoTime()); // A job with no reducers is all map.
    if (succeeded && request.job().equals("grep")) {
      succeeded = complete(Jobs.grepSort(configuration(request), output), "Sort.", counters);
    }
    return Map.of(
        "succeeded", succeeded,
        "map_end_s", (Tasks.firstReducerNanos.get() - start) / 1e9,
        "peak_heap_bytes", HEAP.stream().mapToLong(p -> p.getPeakUsage().getUsed()).sum(),
        "counters", counters);
  }

  private static Configuration configuration(Request request) {
    Configuration conf = new Configuration();
    conf.set("fs.file.impl", NioFileSystem.class.getName());
    request.conf().forEach(conf::set);
    return conf;
  }

  /** Runs the job to its end, and adds its counters under the prefix. */
  private static boolean complete(Job job, String prefix, Map<String, Long> counters) throws Exception {
    try (job) {
      job.submit();
      while (!job.isComplete()) {
        Thread.sleep(2);
      }
      for (CounterGroup group : job.getCounters()) {
        String name = group.getName().substring(group.getName().lastIndexOf('.') + 1);
        for (Counter counter : group) {
          counters.put(prefix + name + "." + counter.getName(), counter.getValue());
        }
      }
      return job.isSuccessful();
    }
  }
}
