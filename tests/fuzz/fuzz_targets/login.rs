#![no_main]

lowmark_fuzz::target!(login);
