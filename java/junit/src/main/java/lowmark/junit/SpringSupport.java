package lowmark.junit;

import java.util.List;
import java.util.Map;
import lowmark.LowmarkBroker;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.springframework.beans.factory.support.DefaultSingletonBeanRegistry;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.junit.jupiter.SpringExtension;

/** Gives the application context of a {@link Lowmark} test a broker. Spring finds it through spring.factories. */
final class SpringSupport implements ContextCustomizerFactory {
    private static final String BEAN = "lowmarkBroker";

    static LowmarkBroker brokerOf(ExtensionContext context) {
        return SpringExtension.getApplicationContext(context).getBean(BEAN, LowmarkBroker.class);
    }

    @Override
    public ContextCustomizer createContextCustomizer(Class<?> test, List<ContextConfigurationAttributes> attributes) {
        Lowmark options = TestContextAnnotationUtils.findMergedAnnotation(test, Lowmark.class);
        return options == null ? null : new Customizer(options);
    }

    /** Spring caches contexts by their customizers, so classes with equal options share a context and its broker. */
    private record Customizer(Lowmark options) implements ContextCustomizer {
        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration config) {
            LowmarkBroker broker = LowmarkExtension.start(options);
            var beans = (DefaultSingletonBeanRegistry) context.getBeanFactory();
            beans.registerSingleton(BEAN, broker);
            // Beans are destroyed in reverse order, so the broker outlives its clients.
            beans.registerDisposableBean(BEAN, broker::close);
            Map<String, Object> properties = Map.of(
                    "spring.kafka.bootstrap-servers", broker.bootstrapServers(),
                    "spring.kafka.properties.schema.registry.url", broker.registryUrl(),
                    "lowmark.admin", broker.adminUrl());
            context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("lowmark", properties));
        }
    }
}
