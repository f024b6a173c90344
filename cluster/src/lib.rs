//! Topics, configs, leadership, the clock, and the one read and append path.
