#include "runtime/registry/residency.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace quire::runtime {
namespace {

// So models that take turns spend at most a fifth of the time loading, unless a load is very long.
constexpr double kTurnPerLoad = 4;
constexpr double kShortestTurn = 1;
constexpr double kLongestTurn = 15;
// A model's turn ends early once it has been idle for this part of it. A client's next request comes sooner.
constexpr double kIdlePartOfTurn = 0.05;

}  // namespace

double Residency::Resident::turn_seconds() const {
  return std::clamp(kTurnPerLoad * load_seconds(), kShortestTurn, kLongestTurn);
}

Residency::Ticket Residency::open(int model, KvClaim claim, bool pins) {
  ++last_ticket_;
  uses_.emplace(last_ticket_, Use{.model = model, .claim = claim, .pins = pins});
  return last_ticket_;
}

std::optional<Residency::Ticket> Residency::first_waiter() const {
  const auto found = std::ranges::find_if(uses_, [](const auto& entry) { return !entry.second.admission; });
  return found == uses_.end() ? std::nullopt : std::optional(found->first);
}

bool Residency::is_ready(Ticket ticket) const {
  const auto use = uses_.find(ticket);
  return use != uses_.end() && use->second.admission && residents_.at(use->second.model).loaded_at;
}

std::vector<int> Residency::pinned() const {
  std::vector<int> models;
  for (const auto& [model, resident] : residents_) {
    if (resident.pinned) models.push_back(model);
  }
  return models;
}

Layout Residency::layout() const {
  Layout layout(sizes_, pinned());
  for (const auto& [model, resident] : residents_) layout.add_idle(model);
  for (const auto& [ticket, use] : uses_) {
    if (use.admission) layout.add_use(use.model, use.claim);
  }
  for (const auto& [model, resident] : residents_) {
    if (!resident.loaded_at) layout.note_loading(model);
  }
  for (const auto& [model, bytes] : largest_groups_) layout.note_largest_group(model, bytes);
  return layout;
}

bool Residency::fits_with(Layout layout, const Use& use) const {
  const bool loads = !layout.has(use.model);
  // A pinned model's requests keep no model from leaving, so they need not wait for another's reply to get its room.
  const bool is_harmless = !use.pins && layout.is_pinned(use.model) && use.claim.most <= layout.room();
  layout.add_use(use.model, use.claim);
  if (use.pins) layout.pin(use.model);
  if (!is_harmless && !layout.is_safe()) return false;
  return loads ? layout.has_room_to_load(use.model) : use.claim.soon == 0 || layout.has_room_to_share(use.model);
}

bool Residency::can_ever_fit(const Use& use) const {
  std::vector<int> models = pinned();
  if (std::ranges::count(models, use.model) > 0) return true;
  Bytes needed = is_resident(use.model) ? 0 : sizes_.loading_bytes(use.model);
  for (const int model : use.pins ? models : std::vector<int>()) needed = std::max(needed, sizes_.least_pool(model));
  models.push_back(use.model);
  return sizes_.room_beside(models) >= std::max(needed, sizes_.least_pool(use.model));
}

bool Residency::may_delay_first(Ticket ticket, double now) const {
  const std::optional<Ticket> first = first_waiter();
  if (!first || ticket <= *first) return true;
  if (*first != round_.waiter) return false;
  const int model = uses_.at(ticket).model;
  if (round_.leaving.contains(model) && residents_.at(model).has_turn(now)) return true;
  return std::ranges::any_of(uses_, [this](const auto& entry) {
    const Use& use = entry.second;
    return use.admission && *use.admission < round_.first_admission && round_.leaving.contains(use.model);
  });
}

// Whether the first waiter will still fit, once the leaving models have left, beside this use.
bool Residency::spares_first(Ticket ticket) const {
  const std::optional<Ticket> first = first_waiter();
  if (!first || ticket <= *first) return true;
  Layout later = layout();
  for (const int model : round_.leaving) later.vacate(model);
  const Use& use = uses_.at(ticket);
  later.add_use(use.model, use.claim);
  if (use.pins) later.pin(use.model);
  return fits_with(later, uses_.at(*first));
}

bool Residency::may_enter(Ticket ticket, double now) const {
  const auto resident = residents_.find(uses_.at(ticket).model);
  if (resident != residents_.end() && resident->second.dismissed) return false;
  return may_delay_first(ticket, now) || spares_first(ticket);
}

void Residency::admit(Ticket ticket, double now) {
  Use& use = uses_.at(ticket);
  use.may_delay = may_delay_first(ticket, now);
  use.admission = admissions_;
  Resident& resident = residents_.try_emplace(use.model, Resident{.asked_at = now}).first->second;
  if (use.pins && !resident.pinned) admissions_before_last_pin_ = admissions_;
  resident.pinned |= use.pins;
  ++admissions_;
  if (ticket == round_.waiter) round_ = {};
}

bool Residency::try_admit(Ticket ticket, double now) {
  const Use& use = uses_.at(ticket);
  if (use.admission) return true;
  if (!is_resident(use.model) || !may_enter(ticket, now) || !fits_with(layout(), use)) return false;
  admit(ticket, now);
  return true;
}

bool Residency::try_claim(Ticket ticket, KvClaim claim, double now) {
  Use& use = uses_.at(ticket);
  const bool spares_others_now = use.may_delay || may_delay_first(ticket, now);
  // A model that was pinned since has taken room on which the claim was reckoned.
  const bool is_stale = use.admission.value_or(0) < admissions_before_last_pin_;
  const KvClaim granted = std::exchange(use.claim, {});
  const Layout before = layout();
  use.claim = claim;
  if (!is_stale && claim.is_within(granted)) return true;
  if (!is_stale && fits_with(before, use) && (spares_others_now || spares_first(ticket))) return true;
  withdraw(use, now);
  return false;
}

void Residency::withdraw(Use& use, double now) {
  if (use.admission) residents_.at(use.model).last_used = now;
  use.admission.reset();
}

void Residency::close(Ticket ticket, double now) {
  const auto use = uses_.find(ticket);
  if (use == uses_.end()) return;
  withdraw(use->second, now);
  uses_.erase(use);
  if (ticket == round_.waiter) round_ = {};
}

void Residency::unpin(int model) {
  if (is_resident(model)) residents_.at(model).pinned = false;
}

void Residency::dismiss(int model) {
  unpin(model);
  if (is_resident(model)) residents_.at(model).dismissed = true;
}

void Residency::loaded(int model, double now) {
  Resident& resident = residents_.at(model);
  resident.loaded_at = now;
  resident.last_used = now;
}

std::vector<Residency::Ticket> Residency::undo_load(int model) {
  std::vector<Ticket> admitted;
  for (auto& [ticket, use] : uses_) {
    if (use.model != model || !use.admission) continue;
    use.admission.reset();
    admitted.push_back(ticket);
  }
  residents_.erase(model);
  round_.leaving.erase(model);
  return admitted;
}

std::vector<int> Residency::idle_models() const {
  const Layout now = layout();
  std::vector<int> models;
  for (const auto& [model, resident] : residents_) {
    if (!resident.pinned && resident.loaded_at && !now.is_busy(model)) models.push_back(model);
  }
  std::ranges::sort(models, {}, [this](int model) { return residents_.at(model).last_used; });
  return models;
}

void Residency::evict(int model, Moves& moves) {
  residents_.erase(model);
  round_.leaving.erase(model);
  moves.unload.push_back(model);
}

void Residency::evict_unwanted(double now, Moves& moves) {
  for (const int model : idle_models()) {
    const Resident& resident = residents_.at(model);
    const double idle_seconds = now - resident.last_used;
    const bool is_awaited = std::ranges::any_of(uses_, [&](const auto& entry) { return entry.second.model == model; });
    const bool has_expired = idle_limit_ && idle_seconds >= *idle_limit_ && !is_awaited;
    if (resident.dismissed || has_expired || !layout().is_safe()) evict(model, moves);
  }
}

std::optional<std::vector<int>> Residency::in_the_way(const Layout& layout, const Use& use,
                                                      const std::vector<int>& candidates) const {
  const auto suffice = [&](const std::vector<int>& models) {
    Layout without = layout;
    for (const int model : models) without.vacate(model);
    return fits_with(without, use);
  };
  std::vector<int> chosen;
  for (auto next = candidates.begin(); !suffice(chosen); ++next) {
    if (next == candidates.end()) return std::nullopt;
    chosen.push_back(*next);
  }
  for (std::size_t index = chosen.size(); index-- > 0;) {
    std::vector<int> fewer = chosen;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(index));
    if (suffice(fewer)) chosen.swap(fewer);
  }
  return chosen;
}

bool Residency::serve(Ticket ticket, double now, Moves& moves) {
  const Use& use = uses_.at(ticket);
  const bool loads = !is_resident(use.model);
  const auto is_loading = [](const auto& entry) { return !entry.second.loaded_at; };
  if ((loads && std::ranges::any_of(residents_, is_loading)) || !may_enter(ticket, now)) return false;

  std::vector<int> evictable = idle_models();
  std::erase_if(evictable, [&](int model) {
    const Resident& resident = residents_.at(model);
    const bool keeps_turn =
        resident.has_turn(now) && now < resident.last_used + kIdlePartOfTurn * resident.turn_seconds();
    return model == use.model || keeps_turn;
  });
  const std::optional<std::vector<int>> victims = in_the_way(layout(), use, evictable);
  if (!victims) return false;
  for (const int model : *victims) evict(model, moves);
  admit(ticket, now);
  if (loads) moves.load = use.model;
  return true;
}

// A model that is marked stays so for the round, or none might ever run dry.
void Residency::mark_leaving(Ticket ticket) {
  if (round_.waiter != ticket) round_ = {.waiter = ticket, .first_admission = admissions_};
  const Use& use = uses_.at(ticket);
  Layout later = layout();
  for (const int model : round_.leaving) later.vacate(model);
  std::vector<int> candidates;
  for (const auto& [model, resident] : residents_) {
    if (model != use.model && !round_.leaving.contains(model)) candidates.push_back(model);
  }
  std::ranges::sort(candidates, {}, [&](int model) {
    const Resident& resident = residents_.at(model);
    return std::tuple(resident.pinned, later.is_busy(model), resident.last_used);
  });
  for (const int model : in_the_way(later, use, candidates).value_or(candidates)) round_.leaving.insert(model);
}

Residency::Moves Residency::plan(std::map<int, Bytes> largest_groups, double now) {
  largest_groups_ = std::move(largest_groups);
  Moves moves;
  evict_unwanted(now, moves);
  std::vector<Ticket> waiters;
  for (const auto& [ticket, use] : uses_) {
    if (!use.admission) waiters.push_back(ticket);
  }
  // A crowd mostly asks for the same, and one that cannot be served answers for those that ask for more.
  std::map<int, KvClaim> unserved;
  for (const Ticket ticket : waiters) {
    const Use use = uses_.at(ticket);
    const auto earlier = unserved.find(use.model);
    if (earlier != unserved.end() && earlier->second.is_within(use.claim)) continue;
    if (!can_ever_fit(use)) {
      close(ticket, now);
      moves.refused.push_back(ticket);
    } else if (!serve(ticket, now, moves)) {
      if (!use.pins) unserved[use.model] = use.claim;
      if (ticket == first_waiter()) mark_leaving(ticket);
    }
  }
  return moves;
}

}  // namespace quire::runtime
