#![no_main]

lowmark_fuzz::target!(coordinator_records);
