package lowmark;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;

/** Where the {@code lowmark} binary is. */
final class Binary {
    private static Path unpacked;

    private Binary() {}

    /** The program that {@code LOWMARK_BIN} names, or else this jar's, unpacked until the JVM ends. */
    static synchronized String find() throws IOException {
        String named = System.getenv("LOWMARK_BIN");
        if (named != null && !named.isEmpty()) {
            return named;
        }
        if (unpacked == null) {
            unpacked = unpack();
        }
        return unpacked.toString();
    }

    private static Path unpack() throws IOException {
        try (InputStream packed = Binary.class.getResourceAsStream("bin/" + platform() + "/lowmark")) {
            if (packed == null) {
                throw new LowmarkException("lowmark-junit holds no binary for " + platform() + "; set LOWMARK_BIN");
            }
            Path folder = Files.createTempDirectory("lowmark-bin-");
            Path binary = folder.resolve("lowmark");
            folder.toFile().deleteOnExit();
            binary.toFile().deleteOnExit();
            Files.copy(packed, binary);
            return Files.setPosixFilePermissions(binary, PosixFilePermissions.fromString("r-x------"));
        }
    }

    /** As Node names it, so that all packages share one layout. */
    private static String platform() {
        String system = switch (System.getProperty("os.name")) {
            case "Linux" -> "linux";
            case "Mac OS X" -> "darwin";
            default -> System.getProperty("os.name");
        };
        String processor = switch (System.getProperty("os.arch")) {
            case "amd64", "x86_64" -> "x64";
            case "aarch64" -> "arm64";
            default -> System.getProperty("os.arch");
        };
        return system + "-" + processor;
    }
}
