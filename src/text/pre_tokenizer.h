#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

namespace quire::text {

// The "pre_tokenizer" of tokenizer.json: cuts a text into the words that merges stay within.
class PreTokenizer {
 public:
  explicit PreTokenizer(const nlohmann::json& settings);

  // `first`: the piece is at the very start of the input.
  using Sink = std::function<void(std::string_view piece, bool first)>;
  // `text` must be valid UTF-8.
  void split(std::string_view text, bool first, const Sink& sink) const { run(0, text, first, sink); }

  bool byte_level() const { return byte_level_; }

 private:
  using Step = std::function<void(std::string_view piece, bool first, const Sink& next)>;

  void add_byte_level(const nlohmann::json& step);
  void add_metaspace(const nlohmann::json& step);
  void add_split(const nlohmann::json& step);
  void run(std::size_t step, std::string_view piece, bool first, const Sink& sink) const;

  std::vector<Step> steps_;
  bool byte_level_ = false;
};

}  // namespace quire::text
