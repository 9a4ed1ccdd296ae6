#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/token.h"

// What the layer above hands to the engine, and the two interfaces that it implements.
namespace quire::batch {

// One sequence of a group after a decision: the first `keep` tokens of sequence `parent`, then `append`.
// `append` is never empty.
struct Continuation {
  int parent = 0;
  int keep = 0;
  Tokens append;
};

struct Decision {
  // Becomes the group's sequences, in this order: at most `width` of them. None means that the group is done.
  std::vector<Continuation> next;
  // The first position whose output is wanted. By default only each sequence's last one is.
  std::optional<int> outputs_from;
};

struct Ending {
  enum class Cause { done, cancelled, failed } cause = Cause::done;
  std::optional<Error> error;  // with `failed`
  int cached_tokens = 0;       // prompt tokens that came from the prefix cache
};

// Chooses a group's tokens. Its calls never overlap, and none may block.
class Policy {
 public:
  virtual ~Policy() = default;
  // Called once the runner has computed every token of every sequence of the group.
  virtual Decision decide() = 0;
  // Called exactly once, last, when the group's blocks are back in the pool.
  virtual void finish(const Ending& ending) = 0;
};

// A group is what is admitted as one: a text sequence, or an encoder's input with its beams.
struct Work {
  int model = 0;
  Tokens prompt;
  std::optional<int> outputs_from;  // as in Decision
  int max_length = 0;               // most tokens that one sequence will hold
  int width = 1;                    // most sequences at once
  // A later part of a long job. Its encoder waits for the ordinary groups that came before it.
  bool background = false;
  std::shared_ptr<Policy> policy;
};

using Block = std::byte*;

// Consecutive tokens of one sequence.
struct Chunk {
  Policy* policy;
  int sequence;  // index in its group
  int position;  // of the first token
  std::span<const Token> tokens;
  int outputs;  // how many of the last tokens' outputs the policy wants
  std::span<const Block> block_table;
  std::span<const Block> cross_blocks;
};

// Stages [first, first + count) of the encoder, for one group. The last stage leaves its K/V in `cross_blocks`.
struct EncoderSlice {
  Policy* policy;
  int first;
  int count;
  std::span<const Block> cross_blocks;
};

// One model on its backend.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual void encode(const EncoderSlice& slice) = 0;
  // Computes the chunks and shows the wanted outputs to their policies. A group's chunks are adjacent.
  virtual void run(std::span<const Chunk> chunks) = 0;
};

}  // namespace quire::batch
