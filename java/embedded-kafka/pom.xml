<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>lowmark</groupId>
    <artifactId>lowmark-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>lowmark-embedded-kafka</artifactId>
  <description>Listed first among the test dependencies, it makes Spring's @EmbeddedKafka start lowmark</description>

  <dependencies>
    <dependency>
      <groupId>lowmark</groupId>
      <artifactId>lowmark-junit</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.junit.platform</groupId>
      <artifactId>junit-platform-launcher</artifactId>
      <version>1.10.5</version>
      <scope>provided</scope>
    </dependency>
    <!-- For EmbeddedKafkaZKBroker, which only Spring Kafka 3 uses. -->
    <dependency>
      <groupId>org.springframework.kafka</groupId>
      <artifactId>spring-kafka-test</artifactId>
      <version>3.3.16</version>
      <scope>provided</scope>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.springframework</groupId>
      <artifactId>spring-beans</artifactId>
      <version>6.2.19</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-clients</artifactId>
      <version>4.4.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
