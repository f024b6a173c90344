//! Client scenarios and their verdicts.
