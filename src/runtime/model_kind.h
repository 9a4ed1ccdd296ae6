#pragma once

#include <string_view>

namespace quire::runtime {

// What a model does, and so which routes and commands can use it.
enum class ModelKind { text, asr };

// As messages and /v1/models show it.
constexpr std::string_view name_of(ModelKind kind) {
  switch (kind) {
    case ModelKind::text:
      return "text";
    case ModelKind::asr:
      return "speech";
  }
  return {};
}

}  // namespace quire::runtime
