package example;

import java.util.concurrent.CompletableFuture;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.util.backoff.FixedBackOff;

/** Turns orders into invoices, at least once, with Spring Kafka. MISTAKE=ignore-future plants a bug. */
@SpringBootApplication
public class Invoicer {
    private final KafkaTemplate<String, String> template;
    private final String mistake;

    Invoicer(KafkaTemplate<String, String> template, @Value("${MISTAKE:}") String mistake) {
        this.template = template;
        this.mistake = mistake;
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Invoicer.class, arguments);
    }

    /** The default handler skips a record after ten tries. */
    @Bean
    static DefaultErrorHandler retryForEver() {
        return new DefaultErrorHandler(new FixedBackOff(200, FixedBackOff.UNLIMITED_ATTEMPTS));
    }

    @KafkaListener(topics = "orders")
    void invoice(@Payload(required = false) String order) {
        if (order == null) {
            return;
        }
        CompletableFuture<?> sent = template.send("invoices", "invoice for " + order);
        if (!mistake.equals("ignore-future")) {
            sent.join();
        }
    }
}
