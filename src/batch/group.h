#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/hit_rate.h"
#include "batch/engine.h"
#include "batch/prefix_cache.h"
#include "batch/work.h"

namespace quire::batch {

// What the groups of one request share.
struct RequestState {
  int tenant = 0;                                 // requests of different tenants share no cached blocks
  std::chrono::system_clock::time_point arrival;  // which the files of its blocks show as their last use
  bool is_spare = false;                          // as Engine::open_spare_request() describes
  bool is_cancelled = false;
  int running_groups = 0;
  // Its place in the queue, the lowest first, or 0 until its first group is added. It goes to the back each time that
  // its oldest running group ends, so a long job takes turns with newer requests.
  std::uint64_t turn = 0;
};

struct Sequence {
  Tokens tokens;
  int num_computed = 0;   // leading tokens whose K/V is in the blocks
  int num_scheduled = 0;  // tokens in the step that is being planned
  int num_drafted = 0;    // last tokens that are guesses, from a step's plan until its decision
  int next_output = 0;    // the first position that the policy wants and has not been shown
  std::vector<BlockId> block_table;
  std::vector<PrefixCache::Entry*> shared;  // the cache's entries for the leading blocks, which nobody may write to
  int num_offered = 0;                      // those of them that the disk was asked to keep
  bool is_long = false;                     // as in SequenceBlocks

  // Only for a model that has them, whose groups have one sequence.
  std::vector<BlockId> window_table;
  int first_window_block = 0;  // those before it were given back
  BlockId state = kNoBlock;
  int state_position = 0;                // the tokens that the state has seen
  std::vector<StateSnapshot> snapshots;  // lent for one step

  int length() const { return static_cast<int>(tokens.size()); }
  // 1 while it decodes, and more during a prefill.
  int num_uncomputed() const { return length() - num_computed; }
  // As many of those as one step has blocks for.
  int num_computable() const;
};

struct Group;
struct Restore;

// Made when a beam is forked, and carried out before the next step.
struct BlockCopy {
  const Group* owner;
  BlockId from;
  BlockId to;
};

inline constexpr float kUsualDraftModelHits = 0.6F;

// A sequence group: one Work, from its submission to its ending.
struct Group {
  Group(Work submitted, const ModelTraits& traits, std::shared_ptr<RequestState> request);

  bool needs_encoding() const { return encoded_stages < traits.encoder_stages; }
  bool awaits_decision() const;
  // For the next step of its first sequence.
  bool has_blocks() const;
  int wanted_window_blocks() const;  // counted from position 0
  bool lacks_state() const { return traits.cache.state_bytes > 0 && sequences[0].state == kNoBlock; }
  execution::SequenceBlocks blocks_of(const Sequence& sequence) const;
  std::span<Sequence> live() { return std::span(sequences).first(live_count); }

  // Makes the decision's continuations the live sequences, and adds the copies that must precede their next step.
  // Throws, having changed nothing, when the decision breaks the rules in work.h.
  void apply_decision(const Decision& decision, std::vector<BlockCopy>& copies);

  Work work;  // without its prompt, which has become the first sequence
  ModelTraits traits;
  std::shared_ptr<RequestState> request;
  // One for each of `width`, the live ones first. The others keep their blocks, and what those hold, for a later beam.
  std::vector<Sequence> sequences;
  int live_count = 1;
  int prompt_length;
  int deepest_cacheable_point = 0;  // the block boundary beyond which the prefix cache could not keep a sequence
  int branch_point = 0;  // the block boundary at which it left a cached sequence that had no resume point there
  std::shared_ptr<Restore> restore;  // while it waits for the disk to fill its blocks
  std::vector<BlockId> cross_block_table;
  int encoded_stages = 0;
  int overtaken = 0;            // times that a later group's encoder went first
  bool generating = false;      // it is past its prompt
  bool preempted = false;       // at least once
  int cached_tokens = 0;        // of its prompt, which the prefix cache supplied
  std::uint64_t last_step = 0;  // the number of the latest step that it was in

  Proposal draft;                 // of its last decision
  bool drafted_by_model = false;  // the guesses of its current step
  HitRate draft_model_hits{kUsualDraftModelHits};
};

using Groups = std::vector<std::unique_ptr<Group>>;

}  // namespace quire::batch
