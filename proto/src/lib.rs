//! Wire formats and small clients.
