#include "fuzz/target.h"
#include "text/recorded.h"

namespace quire::fuzz {

// With the vocabulary cut down, so that mutations land in the settings.
std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const std::string name : {"digits", "split", "prepend", "metaspace", "unknown"}) {
    nlohmann::ordered_json file = testing::recorded(name + "/tokenizer.json");
    file["model"]["vocab"] = {{"t", 0}, {"h", 1}, {"th", 2}, {"▁", 3}, {"▁th", 4}, {"<0x0A>", 5}, {"<unk>", 6}};
    file["model"]["merges"] = nlohmann::ordered_json::parse(R"(["t h", ["▁", "th"]])");
    files.push_back(file.dump());
  }
  for (const std::string name : {"bert", "bert-cased", "words", "unigram", "unigram-spaces", "unigram-bytes"}) {
    nlohmann::ordered_json file = testing::recorded("encoders/" + name + "/tokenizer.json");
    file["model"]["vocab"] = nlohmann::ordered_json::parse(
        name.starts_with("unigram") ? R"([["<unk>", 0], ["▁", -2], ["t", -3], ["▁th", -4.5], ["<0x0A>", 0]])"
                                    : R"({"[UNK]": 0, "t": 1, "th": 2, "##h": 3, "##e": 4})");
    files.push_back(file.dump());
  }
  return files;
}

void run(std::string_view input) {
  constexpr std::string_view kText = "the  <left> th'll 1455<tag>s e\u0301本\n<right> alone</s>";
  const text::Tokenizer tokenizer = text::Tokenizer::parse(input);
  tokenizer.decode(tokenizer.encode(kText), true);
  tokenizer.encode_marked(tokenizer.mark_special_text(kText), false);
  tokenizer.frame_pair(tokenizer.encode(kText), tokenizer.encode("the"), 16);
}

}  // namespace quire::fuzz
