//! Which Apache Kafka a broker plays, and at what pace.

use std::fmt;
use std::str::FromStr;

use lowmark_cluster::config::Profile;

use crate::Error;

/// An Apache Kafka version whose API versions, features, config names, defaults and limits a broker can take on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KafkaVersion {
    /// Apache Kafka 3.9.
    V3_9,
    /// Apache Kafka 4.4.
    V4_4,
}

/// How soon a broker answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pace {
    /// As soon as it can.
    #[default]
    Fast,
    /// With the waits and passing errors of a real broker, such as the 3 s before a group's first rebalance.
    Kafka,
}

impl KafkaVersion {
    pub(crate) fn profile(self) -> &'static Profile {
        match self {
            Self::V3_9 => &Profile::KAFKA_3_9,
            Self::V4_4 => &Profile::KAFKA_4_4,
        }
    }
}

impl fmt::Display for KafkaVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::V3_9 => "3.9",
            Self::V4_4 => "4.4",
        })
    }
}

impl FromStr for KafkaVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "3.9" => Ok(Self::V3_9),
            "4.4" => Ok(Self::V4_4),
            _ => Err(Error::Invalid(format!("the Kafka version must be 3.9 or 4.4, not {text:?}"))),
        }
    }
}

impl fmt::Display for Pace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Fast => "fast",
            Self::Kafka => "kafka",
        })
    }
}

impl FromStr for Pace {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "fast" => Ok(Self::Fast),
            "kafka" => Ok(Self::Kafka),
            _ => Err(Error::Invalid(format!("the pace must be fast or kafka, not {text:?}"))),
        }
    }
}
