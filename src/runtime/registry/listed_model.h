#pragma once

#include <algorithm>
#include <memory>
#include <string_view>
#include <vector>

#include "runtime/memory/memory_plan.h"
#include "runtime/registry/kv_claim.h"

namespace quire::runtime {

// A model that the service could run, whether or not it is loaded. Immutable.
struct ListedModel {
  int index;  // as in ServedModel; it stays the same while the process lives
  ModelChoice choice;
  ModelNeeds needs;
  bool was_named = false;  // by the options, where the others were found among the downloads

  const std::string& name() const { return choice.name; }
  bool answers_to(std::string_view id) const {
    return id == choice.name || (!id.empty() && id == choice.unlisted_name) ||
           std::ranges::count(choice.aliases, id) > 0;
  }

  // For `width` sequences that start with `prompt` tokens and may get `reply` more.
  KvClaim claim_for(int prompt, int reply, int width = 1) const {
    // Most replies end long before they must, so room for the rest is made only if it proves needed.
    constexpr int kUsualReplyTokens = 512;
    const auto bytes = [&](int more) {
      return needs.cache.request_bytes(std::min(prompt + more, needs.context), width);
    };
    return {.soon = bytes(std::min(reply, kUsualReplyTokens)), .most = bytes(std::min(reply, needs.context))};
  }
  // For a request of which nothing is known.
  KvClaim widest_claim() const { return claim_for(0, needs.context); }
};

using ListedModelPtr = std::shared_ptr<const ListedModel>;
using ListedModels = std::vector<ListedModelPtr>;

}  // namespace quire::runtime
