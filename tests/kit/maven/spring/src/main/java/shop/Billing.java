package shop;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.DltHandler;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.stereotype.Component;

/** A service that knows nothing of lowmark. */
@SpringBootApplication
public class Billing {
    @Bean
    TaskScheduler retryScheduler() {
        return new ThreadPoolTaskScheduler();
    }

    @Component
    static class Invoices {
        private final KafkaTemplate<String, String> kafka;

        Invoices(KafkaTemplate<String, String> kafka) {
            this.kafka = kafka;
        }

        @KafkaListener(topics = "orders", groupId = "billing")
        void bill(String order) {
            kafka.send("invoices", "invoice for " + order);
        }
    }

    @Component
    static class Payments {
        final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

        @RetryableTopic(attempts = "2")
        @KafkaListener(topics = "payments", groupId = "payments")
        void collect(String payment) {
            seen.add("tried " + payment);
            throw new IllegalStateException("declined");
        }

        @DltHandler
        void giveUp(String payment) {
            seen.add("gave up on " + payment);
        }
    }
}
