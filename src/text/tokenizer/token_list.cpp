#include "text/tokenizer/token_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/word_patterns.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

constexpr const char* kSpaceMark = "\u2581";
// SentencePiece's own limit is 16 characters. Finding a piece's merges takes the square of its length.
constexpr std::size_t kLongestMergedPiece = 256;

// Special in their source tokenizers, so that no message can forge them. Some converters store them as ordinary or as
// user-defined tokens.
constexpr std::string_view kMarkerSpellings[] = {"<|im_start|>", "<|channel>",       "<channel|>",    "<|tool_call>",
                                                 "<tool_call|>", "<tool_response|>", "<|\"|>",        "<|start|>",
                                                 "<|channel|>",  "<|message|>",      "<|constrain|>", "<|end|>"};

// What the source tokenizers behind some names do. A file stores none of it.
struct NamedSplitting {
  std::vector<std::string_view> names;
  std::vector<const char*> patterns;  // each cuts what the one before it left
  bool composes = false;              // NFC
  bool looks_up_words = false;        // a word that is a token is never merged
  bool adds_start = false;
};

const NamedSplitting& splitting_named(const std::string& name) {
  static const std::vector<NamedSplitting> kSplittings{
      {.names = {"gpt-2", "phi-2"}, .patterns = {kGpt2Words}},
      {.names = {"starcoder", "smollm", "refact"}, .patterns = {R"(\p{N})", kGpt2Words}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2Words}, .composes = true},
      {.names = {"qwen35"}, .patterns = {kQwen35Words}, .composes = true},
      {.names = {"llama-bpe", "llama3", "llama-v3", "lfm2"},
       .patterns = {kLlama3Words},
       .looks_up_words = true,
       .adds_start = true},
      {.names = {"dbrx", "smaug-bpe"}, .patterns = {kLlama3Words}},
      {.names = {"tekken", "pixtral"}, .patterns = {kTekkenWords}, .looks_up_words = true, .adds_start = true},
      {.names = {"deepseek-coder"},
       .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\x{0800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)",
                    R"(\p{N})"}},
      {.names = {"gpt-4o", "llama4"}, .patterns = {kGpt4oWords}},
      {.names = {"default"}, .patterns = {R"([\p{P}$+<=>^~|]+)", kGpt2Words, R"(\p{N}+)", "[0-9][0-9][0-9]"}}};
  std::vector<std::string_view> known;
  for (const NamedSplitting& splitting : kSplittings) {
    if (std::ranges::count(splitting.names, name) > 0) return splitting;
    known.insert(known.end(), splitting.names.begin(), splitting.names.end());
  }
  if (name.empty())
    reject("it does not say how text is cut into words (tokenizer.ggml.pre): use a newer conversion of the model");
  reject("its pre-tokenizer {:.60?} is not supported; quire knows {}", name, fmt::join(known, ", "));
}

void copy_merges(const TokenList& list, TokenizerFile& file) {
  for (const std::string_view merge : list.merges) {
    const std::size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) reject("the merge {:.60?} is not a pair", merge);
    file.merge_halves.push_back(merge.substr(0, space));
    file.merge_halves.push_back(merge.substr(space + 1));
  }
}

// Returns whether it is usual to add the start token.
bool describe_byte_bpe(const TokenList& list, TokenizerFile& file) {
  const NamedSplitting& splitting = splitting_named(list.splitting);
  nlohmann::json steps = nlohmann::json::array();
  for (const char* pattern : splitting.patterns)
    steps.push_back({{"type", "Split"}, {"pattern", {{"Regex", pattern}}}});
  steps.push_back({{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}});
  file.settings["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", steps}};
  if (splitting.composes) file.settings["normalizer"] = {{"type", "NFC"}};
  file.settings["model"] = {{"ignore_merges", splitting.looks_up_words}};
  copy_merges(list, file);
  return splitting.adds_start;
}

// Every way to make a piece of two others is a merge, ranked by that piece's score.
void derive_merges(const TokenList& list, TokenizerFile& file) {
  if (list.scores.size() != list.spellings.size()) reject("it must have a score for each token");
  if (std::ranges::any_of(list.scores, [](double score) { return std::isnan(score); }))
    reject("a token's score is not a number");
  std::vector<Token> pieces;
  std::unordered_set<std::string_view> spellings;
  for (Token id = 0; id < std::ssize(list.spellings); ++id) {
    if (list.kinds[id] != TokenList::Kind::normal) continue;
    pieces.push_back(id);
    spellings.insert(list.spellings[id]);
  }
  std::ranges::stable_sort(pieces, std::greater(), [&](Token id) { return list.scores[id]; });
  std::uint32_t rank = 0;
  for (std::size_t at = 0; at < pieces.size(); ++at) {
    if (at > 0 && list.scores[pieces[at]] != list.scores[pieces[at - 1]]) ++rank;
    const std::string_view piece = list.spellings[pieces[at]];
    for (std::size_t cut = 1; cut < piece.size() && piece.size() <= kLongestMergedPiece; ++cut) {
      if (!spellings.contains(piece.substr(0, cut)) || !spellings.contains(piece.substr(cut))) continue;
      file.merge_halves.push_back(piece.substr(0, cut));
      file.merge_halves.push_back(piece.substr(cut));
      file.merge_ranks.push_back(rank);
    }
  }
}

// All but the merges.
void describe_sentencepiece(const TokenList& list, bool adds_space, TokenizerFile& file) {
  const auto replacing = [](const char* from, const char* to) {
    return nlohmann::json{{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
  };
  nlohmann::json normalizers = nlohmann::json::array();
  if (adds_space) normalizers.push_back({{"type", "Prepend"}, {"prepend", kSpaceMark}});
  normalizers.push_back(replacing(" ", kSpaceMark));
  file.settings["normalizer"] = {{"type", "Sequence"}, {"normalizers", normalizers}};
  const nlohmann::json strip{{"type", "Strip"}, {"content", " "}, {"start", adds_space ? 1 : 0}, {"stop", 0}};
  file.settings["decoder"] = {
      {"type", "Sequence"},
      {"decoders", {replacing(kSpaceMark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}, strip}}};
  file.settings["model"] = {{"byte_fallback", true}, {"fuse_unk", true}};
  if (list.unknown) file.settings["model"]["unk_token"] = list.spellings[*list.unknown];
}

nlohmann::json added_tokens_of(const TokenList& list) {
  using enum TokenList::Kind;
  nlohmann::json added = nlohmann::json::array();
  const Tokens turn_ends = list.turn_ends();
  for (Token id = 0; id < std::ssize(list.spellings); ++id) {
    const std::string_view spelling = list.spellings[id];
    // Older converters left these unmarked. Some name an ordinary token, such as a comma, as the start token.
    const bool frames_text = (id == list.start || id == list.end) && spelling.starts_with('<') && spelling.size() > 2;
    const bool frames_turn =
        std::ranges::binary_search(turn_ends, id) || std::ranges::count(kMarkerSpellings, spelling) > 0;
    const bool is_special = list.kinds[id] == control || list.kinds[id] == unknown || frames_text || frames_turn;
    if (!is_special && list.kinds[id] != user_defined) continue;
    if (!is_valid_utf8(spelling)) reject("token {} is not valid UTF-8", id);
    added.push_back({{"content", spelling}, {"special", is_special}, {"normalized", false}});
  }
  return added;
}

}  // namespace

Tokens TokenList::turn_ends() const {
  constexpr std::string_view kSpellings[] = {"<|eot_id|>",    "<|eom_id|>",    "<|end_of_text|>",  "<|im_end|>",
                                             "<|endoftext|>", "<end_of_turn>", "<|tool_response>", "<turn|>",
                                             "<|call|>",      "<|return|>"};
  // Where <|return|> ends a turn, <|end|> ends only one of its messages.
  const bool has_messages = std::ranges::count(spellings, "<|return|>") > 0;
  Tokens ends;
  for (Token id = 0; id < std::ssize(spellings); ++id) {
    const std::string_view spelling = spellings[id];
    // In some vocabularies these two are only tags of HTML or of other text.
    const bool is_control = id < std::ssize(kinds) && kinds[id] == Kind::control;
    const bool ends_text = is_control && (spelling == "</s>" || spelling == "<eos>");
    const bool ends_turn = std::ranges::count(kSpellings, spelling) > 0 || (spelling == "<|end|>" && !has_messages);
    if (ends_text || ends_turn) ends.push_back(id);
  }
  return ends;
}

TokenizerFile tokenizer_file_of(const TokenList& list) {
  if (list.model != "gpt2" && list.model != "llama" && list.model != "gemma4")
    reject(R"(its model {:.60?} is not supported, only "gpt2", "llama" and "gemma4")", list.model);
  if (list.spellings.empty() || list.kinds.size() != list.spellings.size())
    reject("it must have tokens, and a type for each");
  checked_token_id(list.spellings.size() - 1);
  for (const std::optional<Token> id : {list.start, list.end, list.unknown}) {
    if (id && (*id < 0 || *id >= std::ssize(list.spellings)))
      reject("it names token {}, and has only {}", *id, list.spellings.size());
  }

  TokenizerFile file;
  file.ids.resize(list.spellings.size());
  std::iota(file.ids.begin(), file.ids.end(), 0);
  // The unused ones only pad the list to the model's size.
  for (const Token id : file.ids)
    file.spellings.push_back(list.kinds[id] == TokenList::Kind::unused ? "" : list.spellings[id]);
  file.settings["added_tokens"] = added_tokens_of(list);
  bool usually_adds_start = true;
  if (list.model == "gpt2") {
    usually_adds_start = describe_byte_bpe(list, file);
  } else if (list.model == "llama") {
    describe_sentencepiece(list, list.adds_space, file);
    derive_merges(list, file);
  } else {
    describe_sentencepiece(list, /*adds_space=*/false, file);
    copy_merges(list, file);
  }

  nlohmann::json frame = nlohmann::json::array();
  if (list.start && list.adds_start.value_or(usually_adds_start))
    frame.push_back({{"ids", {static_cast<unsigned>(*list.start)}}});
  frame.push_back({{"seq", "A"}});
  if (list.end && list.adds_end) frame.push_back({{"ids", {static_cast<unsigned>(*list.end)}}});
  file.settings["post_processor"] = {{"type", "TemplateProcessing"}, {"single", frame}};
  return file;
}

}  // namespace quire::text
