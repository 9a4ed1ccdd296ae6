#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "batch/engine.h"
#include "batch/prefix_cache.h"
#include "batch/work.h"

namespace quire::batch {

// What the groups of one request share.
struct RequestState {
  int tenant = 0;  // requests of different tenants share no cached blocks
  bool is_cancelled = false;
  int running_groups = 0;
  // Its place in the queue, the lowest first. It goes to the back each time that its oldest running group ends.
  std::uint64_t turn = 0;  // until its first group is added
};

struct Sequence {
  Tokens tokens;
  int num_computed = 0;  // tokens whose K/V is in `block_table`
  int next_output = 0;   // the first position that the policy wants and has not been shown
  std::vector<Block> block_table;
  std::vector<PrefixCache::Entry*> shared;  // of the leading blocks, which nobody may write to
  int num_scheduled = 0;                    // tokens in the step that is being planned

  int length() const { return static_cast<int>(tokens.size()); }
  int num_uncomputed() const { return length() - num_computed; }
  bool has_blocks() const { return std::ssize(block_table) * kBlockTokens >= length(); }
};

struct Group;

struct BlockCopy {
  const Group* owner;
  Block from;
  Block to;
};

// A Work, from its submission to its ending.
struct Group {
  Group(Work submitted, const ModelShape& shape, std::shared_ptr<RequestState> request);

  // A window has an encoder. It holds all its blocks from admission to ending.
  bool is_window() const { return shape.cross_blocks > 0; }
  bool needs_encoding() const { return is_window() && encoded_stages < shape.encoder_stages; }
  bool awaits_decision() const;
  std::span<Sequence> live() { return std::span(sequences).first(live_count); }

  // Makes the decision's continuations the live sequences, and adds the copies that must precede their next step.
  // Throws, having changed nothing, when the decision breaks the rules in work.h.
  void follow(const Decision& decision, std::vector<BlockCopy>& copies);

  Work work;  // without its prompt, which has become the first sequence
  ModelShape shape;
  std::shared_ptr<RequestState> request;
  // One for each of `width`, the live ones first. The others keep their blocks, and what those hold, for a later beam.
  std::vector<Sequence> sequences;
  int live_count = 1;
  std::vector<Block> cross_blocks;
  int encoded_stages = 0;
  int overtaken = 0;  // times that a later group's encoder went first
  bool generating = false;
  bool preempted = false;
  int cached_tokens = 0;
  std::uint64_t last_step = 0;
};

using Groups = std::vector<std::unique_ptr<Group>>;

}  // namespace quire::batch
