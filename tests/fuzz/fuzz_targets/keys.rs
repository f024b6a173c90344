#![no_main]

lowmark_fuzz::target!(keys);
