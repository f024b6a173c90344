// The page: each module looks after its own part of index.html.

import './overview.js'
import './partitions.js'
import './records.js'
import './record.js'
import './write.js'
import './groups.js'
import './findings.js'
import './rules.js'
import './schemas.js'
import './requests.js'
