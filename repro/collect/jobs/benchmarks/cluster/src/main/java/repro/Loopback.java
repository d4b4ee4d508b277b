package repro;

import java.io.ByteArrayInputStream;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import javassist.ClassPool;
import javassist.CtClass;
import javassist.CtMethod;

/**
 * An agent for each JVM of the cluster that listens. The shuffle service and the application master
 * bind to every interface whatever the configuration says, so this turns any such bind into 127.0.0.1.
 * It also halts the JVM when the process named in its argument ends, however that happens.
 */
public final class Loopback {
  private Loopback() {}

  public static void premain(String owner, Instrumentation jvm) throws Exception {
    byte[] original = Object.class.getResourceAsStream("/sun/nio/ch/Net.class").readAllBytes();
    CtClass net = ClassPool.getDefault().makeClass(new ByteArrayInputStream(original));
    CtMethod bind = net.getMethod("bind", "(Ljava/net/ProtocolFamily;Ljava/io/FileDescriptor;Ljava/net/InetAddress;I)V");
    bind.insertBefore("if ($3.isAnyLocalAddress()) $3 = java.net.InetAddress.getLoopbackAddress();");
    jvm.redefineClasses(new ClassDefinition(Class.forName("sun.nio.ch.Net"), net.toBytecode()));

    Runnable halt = () -> Runtime.getRuntime().halt(1);
    ProcessHandle.of(Long.parseLong(owner)).ifPresentOrElse(process -> process.onExit().thenRun(halt), halt);
  }
}
