#pragma once

#include <initializer_list>
#include <utility>

#include "runtime/sources/model_source.h"

namespace quire::runtime {

// quire computes each family's features in one way. This refuses a checkpoint whose `file` asks for another, by giving
// one of these settings a different value.
void require_feature_settings(const ModelSource& source, const char* file,
                              std::initializer_list<std::pair<const char*, double>> required);

}  // namespace quire::runtime
