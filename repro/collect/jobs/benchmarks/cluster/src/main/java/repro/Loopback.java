package repro;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.net.Inet4Address;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;
import javassist.CannotCompileException;
import javassist.ClassPool;
import javassist.CtClass;
import javassist.expr.ExprEditor;
import javassist.expr.MethodCall;

/**
 * An agent for each JVM of the cluster that listens. Its argument is the owner's "PID,UID".
 *
 * <p>The shuffle service and the application master bind to every interface whatever the configuration says, so
 * this turns any such bind into 127.0.0.1. Hadoop believes whatever name a client gives, so this asks Linux who
 * made each connection, and closes another user's before Hadoop sees it. It also halts the JVM when the owner's
 * process ends, however that happens.
 */
public final class Loopback {
  // The JDK's classes cannot name this one, so they reach it by reflection.
  private static final String GUARDED_ACCEPT = """
      $_ = $proceed($$);
      if ($_ > 0) {
        Class[] types = {java.net.InetSocketAddress.class, java.net.InetSocketAddress.class};
        Object[] ends = {$3[0], sun.nio.ch.Net.localAddress($2)};
        Class agent = ClassLoader.getSystemClassLoader().loadClass("repro.Loopback");
        if (!Boolean.TRUE.equals(agent.getMethod("isOwner", types).invoke(null, ends))) {
          nd.close($2);
          $_ = sun.nio.ch.IOStatus.UNAVAILABLE;
        }
      }
      """;
  private static final int UID_COLUMN = 7;
  private static final int INODE_COLUMN = 9;
  private static final int MAX_LOOKS = 3; // a listing can skip a socket while others open and close

  private static String ownerUid;

  private Loopback() {}

  public static void premain(String owner, Instrumentation jvm) throws Exception {
    String[] ids = owner.split(",");
    ownerUid = ids[1];

    CtClass net = open("sun.nio.ch.Net");
    net.getMethod("bind", "(Ljava/net/ProtocolFamily;Ljava/io/FileDescriptor;Ljava/net/InetAddress;I)V")
        .insertBefore("if ($3.isAnyLocalAddress()) $3 = java.net.InetAddress.getLoopbackAddress();");
    jvm.redefineClasses(
        definition(net), guarded("sun.nio.ch.ServerSocketChannelImpl"), guarded("sun.nio.ch.NioSocketImpl"));

    Runnable halt = () -> Runtime.getRuntime().halt(1);
    ProcessHandle.of(Long.parseLong(ids[0])).ifPresentOrElse(process -> process.onExit().thenRun(halt), halt);
  }

  /** Whether Linux lists the client's end of a connection as an open socket of the owner's. */
  public static boolean isOwner(InetSocketAddress client, InetSocketAddress server) {
    if (!(client.getAddress() instanceof Inet4Address)) {
      return false;
    }
    // A task's JVM reaches 127.0.0.1 through a socket for IPv6, which is listed with this before each address.
    String mapped = "0".repeat(16) + hex(new byte[] {0, 0, -1, -1});
    for (int look = 0; look < MAX_LOOKS; look++) {
      Optional<String> row = findSocket("tcp", listed(client) + " " + listed(server))
          .or(() -> findSocket("tcp6", mapped + listed(client) + " " + mapped + listed(server)));
      if (row.isPresent()) {
        String[] columns = row.get().trim().split(" +");
        // A socket that its process has closed has no inode, and may be listed as root's.
        return columns[UID_COLUMN].equals(ownerUid) && !columns[INODE_COLUMN].equals("0");
      }
    }
    return false;
  }

  private static Optional<String> findSocket(String table, String ends) {
    try (Stream<String> rows = Files.lines(Path.of("/proc/net", table))) {
      return rows.filter(row -> row.contains(": " + ends)).findFirst();
    } catch (IOException missing) {
      return Optional.empty();
    }
  }

  private static String listed(InetSocketAddress end) {
    return hex(end.getAddress().getAddress()) + String.format(":%04X", end.getPort());
  }

  private static String hex(byte[] word) {
    return String.format("%08X", ByteBuffer.wrap(word).order(ByteOrder.nativeOrder()).getInt());
  }

  /** A class of the JDK's servers, changed so that a stranger's connection looks like none at all. */
  private static ClassDefinition guarded(String name) throws Exception {
    CtClass server = open(name);
    int[] guards = {0};
    server.instrument(new ExprEditor() {
      @Override
      public void edit(MethodCall call) throws CannotCompileException {
        if (call.getClassName().equals("sun.nio.ch.Net") && call.getMethodName().equals("accept")) {
          call.replace("{" + GUARDED_ACCEPT + "}");
          guards[0]++;
        }
      }
    });
    if (guards[0] == 0) {
      throw new Error("The cluster cannot keep other users out on this JDK. Set JAVA_HOME to a JDK 17 or 25.");
    }
    return definition(server);
  }

  private static CtClass open(String name) throws IOException {
    byte[] original = Object.class.getResourceAsStream("/" + name.replace('.', '/') + ".class").readAllBytes();
    return ClassPool.getDefault().makeClass(new ByteArrayInputStream(original));
  }

  private static ClassDefinition definition(CtClass changed) throws Exception {
    return new ClassDefinition(Class.forName(changed.getName()), changed.toBytecode());
  }
}
