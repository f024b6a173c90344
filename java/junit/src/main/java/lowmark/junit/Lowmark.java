package lowmark.junit;

import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives each test a {@link lowmark.LowmarkBroker}, as a parameter of the test or of a {@code @BeforeEach} or
 * {@code @AfterEach} method. A test fails if one of its rules never fired, and a failed test shows the broker's
 * findings, groups and latest requests.
 *
 * <p>In a Spring test it belongs on the class. The broker then lives as long as the application context, whose
 * {@code spring.kafka.bootstrap-servers} and {@code spring.kafka.properties.schema.registry.url} it sets. After each
 * test its logs, rules and journal are emptied, and its clients go on.
 */
@Target({ElementType.TYPE, ElementType.METHOD})
@Retention(RetentionPolicy.RUNTIME)
@Inherited
@ExtendWith(LowmarkExtension.class)
public @interface Lowmark {
    /** Each is {@code name} or {@code name:partitions}. */
    String[] topics() default {};

    int brokers() default 1;

    /** Broker configs, each as {@code name=value}. */
    String[] settings() default {};

    /** Any further flags of {@code lowmark serve}. */
    String[] flags() default {};
}
