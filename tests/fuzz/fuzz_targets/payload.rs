#![no_main]

lowmark_fuzz::target!(payload);
