<?xml version="1.0" encoding="UTF-8"?>
<!-- The same service and tests on Spring Boot 3, whose @EmbeddedKafka would start ZooKeeper. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>shop</groupId>
    <artifactId>shop</artifactId>
    <version>0</version>
  </parent>
  <artifactId>spring3</artifactId>

  <properties>
    <boot.version>3.5.16</boot.version>
  </properties>

  <build>
    <sourceDirectory>../spring/src/main/java</sourceDirectory>
    <testSourceDirectory>../spring/src/test/java</testSourceDirectory>
    <resources>
      <resource>
        <directory>../spring/src/main/resources</directory>
      </resource>
    </resources>
  </build>

  <dependencies>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.kafka</groupId>
      <artifactId>spring-kafka</artifactId>
    </dependency>
    <dependency>
      <groupId>lowmark</groupId>
      <artifactId>lowmark-embedded-kafka</artifactId>
      <version>${lowmark.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-test</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.springframework.kafka</groupId>
      <artifactId>spring-kafka-test</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
