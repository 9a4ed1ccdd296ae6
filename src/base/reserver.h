#pragma once

#include <functional>

#include "base/bytes.h"

namespace quire {

// Told of further bytes before a job takes them, for jobs that learn their size as they go. It throws to stop the job.
// It may be empty.
using Reserver = std::function<void(Bytes more)>;

}  // namespace quire
