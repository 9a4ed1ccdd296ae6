#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// The "piece_normalizer" and "pre_tokenizer" of tokenizer.json: they cut a text into the words that tokens stay within.
class PreTokenizer {
 public:
  // `settings` is the whole file.
  explicit PreTokenizer(const nlohmann::json& settings);

  // `first`: the piece is at the very start of the input.
  using Sink = std::function<void(std::string_view piece, bool first)>;
  // `text` must be valid UTF-8.
  void split(std::string_view text, bool first, const Sink& sink) const { run(0, text, first, sink); }

  bool byte_level() const { return byte_level_; }

 private:
  using Step = std::function<void(std::string_view piece, bool first, const Sink& next)>;

  void add_piece_normalizer(const nlohmann::json& step);
  void add_prefix_space();
  void add_space_marks(const std::string& mark, const std::string& scheme);
  void add_byte_level(const nlohmann::json& step);
  void add_metaspace(const nlohmann::json& step);
  void run(std::size_t step, std::string_view piece, bool first, const Sink& sink) const;

  std::vector<Step> steps_;
  bool byte_level_ = false;
};

}  // namespace quire::text
