#![no_main]

lowmark_fuzz::target!(schemas_records);
