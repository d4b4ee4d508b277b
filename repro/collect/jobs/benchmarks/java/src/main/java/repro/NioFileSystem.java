package repro;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermissions;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.LocalFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * The local file system without child processes. Lacking its native library, Hadoop forks chmod and
 * ls for each file, which would cost more than a small job and escape the JVM's CPU time.
 */
public class NioFileSystem extends LocalFileSystem {
  public NioFileSystem() {
    super(new Raw());
  }

  private static class Raw extends RawLocalFileSystem {
    @Override
    public void setPermission(Path path, FsPermission mode) throws IOException {
      String text = mode.getUserAction().SYMBOL + mode.getGroupAction().SYMBOL + mode.getOtherAction().SYMBOL;
      Files.setPosixFilePermissions(pathToFile(path).toPath(), PosixFilePermissions.fromString(text));
    }

    @Override
    public FileStatus getFileStatus(Path path) throws IOException {
      if (!pathToFile(path).exists()) {
        throw new FileNotFoundException("File " + path + " does not exist");
      }
      PosixFileAttributes file = Files.readAttributes(pathToFile(path).toPath(), PosixFileAttributes.class);
      FsPermission mode = FsPermission.valueOf("-" + PosixFilePermissions.toString(file.permissions()));
      return new FileStatus(
          file.size(), file.isDirectory(), 1, getDefaultBlockSize(path),
          file.lastModifiedTime().toMillis(), file.lastAccessTime().toMillis(),
          mode, file.owner().getName(), file.group().getName(), makeQualified(path));
    }
  }
}
