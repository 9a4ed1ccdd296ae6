#include "runtime/registry/layout.h"

#include <algorithm>
#include <utility>

namespace quire::runtime {

Layout::Layout(const ModelSizes& sizes, std::vector<int> pinned)
    : sizes_(&sizes), pinned_at_acceptance_(std::move(pinned)) {
  for (const int model : pinned_at_acceptance_) pin(model);
}

void Layout::add_use(int model, KvClaim claim) {
  Share& share = shares_[model];
  const Bytes soon = std::max(claim.soon, sizes_->least_pool(model));
  share.busy = true;
  share.largest.soon = std::max(share.largest.soon, soon);
  share.largest.most = std::max({share.largest.most, claim.most, soon});
  share.all_soon += claim.soon;
  share.claims.push_back(claim);
}

void Layout::note_largest_group(int model, Bytes bytes) {
  if (!is_busy(model)) return;
  Share& share = shares_.at(model);
  KvClaim& largest = share.largest;
  largest.most = std::max(largest.most, bytes);
  largest.soon = std::max(largest.soon, std::min(largest.most, bytes + bytes / 4));
  share.all_soon = std::max(share.all_soon, bytes);
}

void Layout::note_loading(int model) {
  Share& share = shares_.at(model);
  share.all_soon = std::max(share.all_soon, sizes_->loading_bytes(model));
}

void Layout::vacate(int model) {
  if (is_pinned(model)) {
    shares_.at(model) = {.pinned = true};
  } else {
    shares_.erase(model);
  }
}

template <typename Predicate>
Bytes Layout::room_beside_those(const Predicate& predicate) const {
  std::vector<int> models;
  for (const auto& [model, share] : shares_) {
    if (predicate(model, share)) models.push_back(model);
  }
  return sizes_->room_beside(models);
}

Bytes Layout::room() const {
  return room_beside_those([](int /*model*/, const Share& /*share*/) { return true; });
}

Bytes Layout::reach_of(int model) const {
  std::vector<int> models = pinned_at_acceptance_;
  if (std::ranges::count(models, model) == 0) models.push_back(model);
  return sizes_->room_beside(models);
}

bool Layout::is_safe() const {
  const Bytes room_now = room();
  const Bytes room_beside_busy =
      room_beside_those([](int /*model*/, const Share& share) { return share.busy || share.pinned; });
  int may_wait_for_others = 0;
  Bytes paused_leases = 0;
  for (const auto& [model, share] : shares_) {
    if (!share.busy) continue;
    const Bytes reach = reach_of(model);
    if (std::min(share.largest.soon, reach) > room_now) return false;
    const Bytes most = std::min(share.largest.most, reach);
    if (most <= room_beside_busy) continue;
    const auto stays = [alone = model](int other, const Share& its) { return other == alone || its.pinned; };
    if (most > room_beside_those(stays)) return false;
    if (!share.pinned) ++may_wait_for_others;
    for (const KvClaim& claim : share.claims) paused_leases += claim.most > room_beside_busy ? claim.lease : 0;
  }
  return may_wait_for_others <= 1 && paused_leases <= sizes_->most_paused_leases();
}

Bytes Layout::claimed_soon_by_others(int model) const {
  Bytes bytes = 0;
  for (const auto& [other, share] : shares_) {
    if (other != model) bytes += share.all_soon;
  }
  return bytes;
}

bool Layout::has_room_to_load(int model) const {
  const Bytes own = std::max(sizes_->loading_bytes(model), std::min(shares_.at(model).largest.soon, reach_of(model)));
  return room() >= own + claimed_soon_by_others(model);
}

bool Layout::has_room_to_share(int model) const {
  const Bytes others = claimed_soon_by_others(model);
  const auto could_leave = [&](const auto& entry) { return entry.first != model && !entry.second.pinned; };
  const bool is_shared = std::ranges::any_of(shares_, could_leave) || (others > 0 && !is_pinned(model));
  return !is_shared || room() >= shares_.at(model).all_soon + others;
}

}  // namespace quire::runtime
