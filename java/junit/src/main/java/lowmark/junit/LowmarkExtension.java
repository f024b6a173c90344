package lowmark.junit;

import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import lowmark.LowmarkAdmin;
import lowmark.LowmarkBroker;
import lowmark.LowmarkException;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.AfterTestExecutionCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolutionException;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.AnnotationSupport;
import org.opentest4j.TestAbortedException;

/** What {@link Lowmark} does. */
final class LowmarkExtension
        implements BeforeEachCallback, AfterTestExecutionCallback, AfterEachCallback, ParameterResolver {
    private static final ExtensionContext.Namespace NAMESPACE = ExtensionContext.Namespace.create(Lowmark.class);
    private static final String SPRING_EXTENSION = "org.springframework.test.context.junit.jupiter.SpringExtension";

    /** One test's broker. It is not closeable, so JUnit leaves alone a broker that Spring owns. */
    private record Lease(LowmarkBroker broker, boolean isSprings) {}

    /** Carries the report into the failure, which is the one thing that every build tool and IDE shows. */
    private static final class Findings extends Throwable {
        private static final long serialVersionUID = 1;

        Findings(String report) {
            super("\n" + report, null, false, false);
        }
    }

    static LowmarkBroker start(Lowmark options) {
        var builder = LowmarkBroker.builder().brokers(options.brokers());
        List.of(options.topics()).forEach(topic -> builder.flags("--topic=" + topic));
        List.of(options.settings()).forEach(setting -> builder.flags("--set=" + setting));
        return builder.flags(options.flags()).start();
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        Lease lease;
        if (!usesSpring(context)) {
            lease = new Lease(start(closestAnnotation(context).orElseThrow()), false);
        } else if (AnnotationSupport.isAnnotated(context.getElement(), Lowmark.class)) {
            throw new ExtensionConfigurationException("In a Spring test, put @Lowmark on the class");
        } else {
            lease = new Lease(SpringSupport.brokerOf(context), true);
        }
        context.getStore(NAMESPACE).put(Lease.class, lease);
    }

    @Override
    public void afterTestExecution(ExtensionContext context) {
        LowmarkBroker broker = leaseOf(context).broker();
        Optional<Throwable> failure = context.getExecutionException();
        if (failure.isPresent()) {
            explain(failure.get(), broker);
            return;
        }
        try {
            broker.assertFaultsFired();
        } catch (AssertionError unfired) {
            explain(unfired, broker);
            throw unfired;
        }
    }

    @Override
    public void afterEach(ExtensionContext context) {
        Lease lease = leaseOf(context);
        if (lease == null) {
            return;
        }
        if (!lease.isSprings()) {
            lease.broker().close();
        } else if (lease.broker().isRunning()) {
            // Otherwise @DirtiesContext has closed it, with its context.
            lease.broker().resetKeepingClients();
        }
    }

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        Class<?> type = parameter.getParameter().getType();
        return type == LowmarkBroker.class || type == LowmarkAdmin.class;
    }

    @Override
    public Object resolveParameter(ParameterContext parameter, ExtensionContext context) {
        Lease lease = leaseOf(context);
        if (lease == null) {
            throw new ParameterResolutionException(
                    "Each test has its own broker, so ask for it in a test, @BeforeEach or @AfterEach method");
        }
        return lease.broker();
    }

    private static void explain(Throwable failure, LowmarkBroker broker) {
        if (failure instanceof TestAbortedException) {
            return;
        }
        try {
            String report = broker.why().report();
            // A wait that timed out has it in its message.
            if (!String.valueOf(failure.getMessage()).contains("\nFindings:\n")) {
                failure.addSuppressed(new Findings(report));
            }
        } catch (LowmarkException unreachable) {
            failure.addSuppressed(new Findings(unreachable.getMessage() + "\n" + broker.log()));
        }
    }

    private static Lease leaseOf(ExtensionContext context) {
        return context.getStore(NAMESPACE).get(Lease.class, Lease.class);
    }

    /** The test, its class, and the classes around that. */
    private static Stream<ExtensionContext> outwards(ExtensionContext context) {
        return Stream.iterate(context, inner -> inner != null, inner -> inner.getParent().orElse(null));
    }

    private static Optional<Lowmark> closestAnnotation(ExtensionContext context) {
        return outwards(context)
                .flatMap(level -> AnnotationSupport.findAnnotation(level.getElement(), Lowmark.class).stream())
                .findFirst();
    }

    private static boolean usesSpring(ExtensionContext context) {
        return outwards(context)
                .flatMap(level ->
                        AnnotationSupport.findRepeatableAnnotations(level.getElement(), ExtendWith.class).stream())
                .flatMap(extensions -> Stream.of(extensions.value()))
                .anyMatch(extension -> extension.getName().equals(SPRING_EXTENSION));
    }
}
