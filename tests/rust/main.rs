//! Black-box tests of an embedded broker, in one binary so that it links once.

mod support;

mod embedding;
