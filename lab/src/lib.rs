//! Fault rules, log surgery, the admin API and its page.
