#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "runtime/registry/layout.h"

namespace quire::runtime {

// Decides which models are in memory, and which of their uses may begin. It has no thread and no clock: times are
// seconds from any origin. It counts a load or an unload as done once it has asked for it.
//
// A use holds nothing while it waits. Idle models make way for it, the least recently used first. If those are not
// enough, the first waiter marks busy ones as leaving. Two rules then keep models from thrashing and from starving:
// - A model that has just been loaded has a turn, in proportion to what loading took.
// - Others may delay the first waiter only during such a turn, or while a use from before its wait is in its way. What
//   does not delay it always passes.
class Residency {
 public:
  using Ticket = std::uint64_t;

  // What the caller must do, in this order.
  struct Moves {
    std::vector<Ticket> refused;  // their models cannot fit beside the pinned ones; they are closed
    std::vector<int> unload;
    std::optional<int> load;  // answer with loaded() or undo_load()
  };

  Residency(const ModelSizes& sizes, std::optional<double> idle_limit) : sizes_(sizes), idle_limit_(idle_limit) {}

  // For a model that is in memory from the start.
  void add_pinned(int model) { residents_[model] = {.pinned = true, .loaded_at = 0}; }

  // The use waits until it is admitted, which with `pins` pins its model.
  Ticket open(int model, KvClaim claim, bool pins = false);
  // Only if that takes no move.
  bool try_admit(Ticket ticket, double now);
  // For an admitted use. If it cannot have that much now, it waits again, in its old place.
  bool try_claim(Ticket ticket, KvClaim claim, double now);
  void close(Ticket ticket, double now);

  void unpin(int model);
  // The model takes no new use, and goes once it is idle.
  void dismiss(int model);

  // `largest_groups` is what each model's largest group in the engine needs now.
  Moves plan(std::map<int, Bytes> largest_groups, double now);
  void loaded(int model, double now);
  // The model is not in memory after all. Returns the uses that were admitted for it, which wait again.
  std::vector<Ticket> undo_load(int model);

  // Admitted, and its model loaded.
  bool is_ready(Ticket ticket) const;
  bool is_resident(int model) const { return residents_.contains(model); }
  std::vector<int> pinned() const;
  // Whether time or a reply's growth could call for a move, and whether it could do so soon.
  bool may_move() const { return has_waiter() || pinned().size() < residents_.size(); }
  bool has_uses() const { return !uses_.empty(); }

 private:
  struct Resident {
    bool pinned = false;
    bool dismissed = false;
    double asked_at = 0;
    std::optional<double> loaded_at;
    double last_used = 0;

    double load_seconds() const { return loaded_at.value_or(asked_at) - asked_at; }
    double turn_seconds() const;
    bool has_turn(double now) const { return !loaded_at || now < *loaded_at + turn_seconds(); }
  };

  struct Use {
    int model;
    KvClaim claim;
    bool pins;
    std::optional<std::uint64_t> admission;  // its number, or empty while it waits
    bool may_delay = false;                  // the first waiter, as of its admission
  };

  // The first waiter's wait.
  struct Round {
    Ticket waiter = 0;
    std::uint64_t first_admission = 0;  // of those that came during it
    std::set<int> leaving;
  };

  std::optional<Ticket> first_waiter() const;
  bool has_waiter() const { return first_waiter().has_value(); }
  Layout layout() const;
  bool fits_with(Layout layout, const Use& use) const;
  bool can_ever_fit(const Use& use) const;
  bool may_delay_first(Ticket ticket, double now) const;
  bool spares_first(Ticket ticket) const;
  bool may_enter(Ticket ticket, double now) const;
  void admit(Ticket ticket, double now);
  void withdraw(Use& use, double now);

  // Unpinned, loaded and without a use, the least recently used first.
  std::vector<int> idle_models() const;
  void evict(int model, Moves& moves);
  void evict_unwanted(double now, Moves& moves);
  // The first of `candidates` that the use needs out of its way, less those that prove needless. Empty if all are too
  // few.
  std::optional<std::vector<int>> in_the_way(const Layout& layout, const Use& use,
                                             const std::vector<int>& candidates) const;
  bool serve(Ticket ticket, double now, Moves& moves);
  void mark_leaving(Ticket ticket);

  const ModelSizes& sizes_;
  const std::optional<double> idle_limit_;
  std::map<int, Resident> residents_;
  std::map<Ticket, Use> uses_;
  std::map<int, Bytes> largest_groups_;
  Round round_;
  Ticket last_ticket_ = 0;
  std::uint64_t admissions_ = 0;
  std::uint64_t admissions_before_last_pin_ = 0;
};

}  // namespace quire::runtime
