<?xml version="1.0" encoding="UTF-8"?>
<!-- No Spring. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>shop</groupId>
    <artifactId>shop</artifactId>
    <version>0</version>
  </parent>
  <artifactId>junit</artifactId>

  <dependencies>
    <dependency>
      <groupId>lowmark</groupId>
      <artifactId>lowmark-junit</artifactId>
      <version>${lowmark.version}</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-clients</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
