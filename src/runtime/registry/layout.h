#pragma once

#include <map>
#include <span>
#include <vector>

#include "runtime/registry/kv_claim.h"

namespace quire::runtime {

// The memory plan, for models known by their numbers.
class ModelSizes {
 public:
  virtual ~ModelSizes() = default;
  // What is left for the KV pool while just these are in memory; 0 if they do not fit.
  virtual Bytes room_beside(std::span<const int> models) const = 0;
  // As ModelNeeds::least_pool(), but at least 1.
  virtual Bytes least_pool(int model) const = 0;
  // What it takes while it loads, beyond what it keeps.
  virtual Bytes loading_bytes(int model) const = 0;
  // What paused replies may hold of the ledger, and still leave the requests that they wait for enough to end.
  virtual Bytes most_paused_leases() const = 0;
};

// Models that are in memory together, or might be, with what their requests claim of the pool.
class Layout {
 public:
  // Requests were accepted for the room that the `pinned` models leave.
  Layout(const ModelSizes& sizes, std::vector<int> pinned);

  void add_idle(int model) { shares_.try_emplace(model); }
  void add_use(int model, KvClaim claim);
  // A reply that outgrows what it claimed for soon will need some more.
  void note_largest_group(int model, Bytes bytes);
  void note_loading(int model);
  void pin(int model) { shares_[model].pinned = true; }
  // Its uses end, and unless it is pinned it leaves.
  void vacate(int model);

  bool has(int model) const { return shares_.contains(model); }
  bool is_pinned(int model) const { return has(model) && shares_.at(model).pinned; }
  bool is_busy(int model) const { return has(model) && shares_.at(model).busy; }
  Bytes room() const;

  // Whether every request can go on now, and can be sure to end. One that outgrows the pool waits for other models'
  // requests to end, so that those models can leave. Two that waited for each other's would wait for ever. So as in the
  // banker's algorithm, only one model that could leave may have claims beyond what the busy ones leave. For the
  // same reason, requests with such claims may hold only a part of the ledger.
  bool is_safe() const;
  // Whether the model can be loaded without taking blocks from the others' requests.
  bool has_room_to_load(int model) const;
  // Whether all requests can run at once, so that a pool which unpinned models have made small halts no stream. Where
  // no other model could make way the engine judges better, since it knows which blocks are shared.
  bool has_room_to_share(int model) const;

 private:
  struct Share {
    bool pinned = false;
    bool busy = false;
    KvClaim largest;
    Bytes all_soon = 0;
    std::vector<KvClaim> claims;
  };

  template <typename Predicate>
  Bytes room_beside_those(const Predicate& predicate) const;
  // The room beside just this model and the pinned ones. No request was accepted for more.
  Bytes reach_of(int model) const;
  Bytes claimed_soon_by_others(int model) const;

  const ModelSizes* sizes_;
  std::vector<int> pinned_at_acceptance_;
  std::map<int, Share> shares_;
};

}  // namespace quire::runtime
