#include "text/calls/notation_parser.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "support/errors.h"

namespace quire::text {
namespace {

NotationParser parser_for(const Notation& notation, bool parallel = true) {
  static const auto kTools = std::make_shared<const CallableTools>(nlohmann::ordered_json::parse(R"([
    {"function": {"name": "now"}},
    {"function": {"name": "now_in"}},
    {"function": {"name": "add", "parameters": {"$defs": {"word": {"enum": ["1", "2"]}}, "properties": {
      "text": {"type": "string"}, "count": {"type": "integer"}, "word": {"$ref": "#/$defs/word"},
      "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "list": {"type": "array"},
      "dc:pair": {"prefixItems": [{"type": "string"}]}, "deep": {"$ref": "#/properties/dc:pair/prefixItems/0"}}}}}])"),
                                                                   /*holds_all=*/false);
  return {CallReader(notation, kTools, CallReader::Demand::nothing), parallel};
}

// "(reasoning)" if there is any, "content", then "|name arguments" for each call.
std::string read_in_pieces(NotationParser parser, std::string_view reply, std::size_t piece_size) {
  ReplyDelta whole;
  std::string calls;
  const auto collect = [&](const ReplyDelta& delta) {
    whole.content += delta.content;
    whole.reasoning += delta.reasoning;
    for (const CallDelta& call : delta.calls) {
      if (!call.name.empty()) calls.append("|").append(call.name).append(" ");
      calls += call.arguments;
    }
  };
  for (std::size_t at = 0; at < reply.size(); at += piece_size) collect(parser.push(reply.substr(at, piece_size)));
  collect(parser.finish());
  return (whole.reasoning.empty() ? "" : "(" + whole.reasoning + ")") + whole.content + calls;
}

void expect_read(const Notation& notation, std::string_view reply, std::string_view expected, bool parallel = true) {
  for (const std::size_t size : {1, 3, 10000}) {
    EXPECT_EQ(read_in_pieces(parser_for(notation, parallel), reply, size), expected) << "in pieces of " << size;
  }
}

void expect_parameter(const std::string& key, const std::string& value, const std::string& json) {
  expect_read(
      kXmlNotation,
      "<tool_call>\n<function=add>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>",
      "|add {\"" + key + "\": " + json + "}");
}

TEST(Notations, TheSchemaTypesAnXmlParameter) {
  expect_parameter("text", "12", R"("12")");
  expect_parameter("text", "", R"("")");
  expect_parameter("text", "\n <a href=\"\\\">\n</p>\n", R"("\n <a href=\"\\\">\n</p>\n")");
  expect_parameter("count", "12", "12");
  expect_parameter("count", "a dozen", R"("a dozen")");
  expect_parameter("word", "1", R"("1")");
  expect_parameter("deep", "1", R"("1")");
  expect_parameter("maybe", "None", "null");
  expect_parameter("maybe", "None at all", R"("None at all")");
  expect_parameter("maybe", "7", R"("7")");
  expect_parameter("list", R"([True, null, {'a': "it's", "b": '\x01\u00e9'}])",
                   R"([true, null, {"a": "it's", "b": "\u0001\u00e9"}])");
  expect_parameter("list", "[1, 2", R"("[1, 2")");
  expect_parameter("unknown", "1.5", "1.5");
  expect_parameter("unknown", "1.5.2", R"("1.5.2")");
}

TEST(Notations, ReadsXmlCalls) {
  const std::string two =
      "Wait.\n\n<tool_call>\n<function=now>\n</function>\n</tool_call>\n"
      "<function=add><parameter=count>1</parameter> <parameter=text>a</parameter></tool_call>\n";
  expect_read(kXmlNotation, two, R"(Wait.|now {}|add {"count": 1, "text": "a"})");
  expect_read(kXmlNotation, two, "Wait.|now {}", /*parallel=*/false);
  expect_read(kXmlNotation, "<tool_call>\n<function=now_in>\n</func", "|now_in {}");
}

TEST(Notations, AnXmlValueEndsWithoutItsClosingTag) {
  expect_read(kXmlNotation,
              "<tool_call>\n<function=add>\n<parameter=text>\na\n<parameter=count>\n1\n</function>\n</tool_call>",
              R"(|add {"text": "a", "count": 1})");
  expect_parameter("text", "<parameter=counter>\n</function>", R"("<parameter=counter>\n</function>")");
}

TEST(Notations, ReadsFencedCalls) {
  expect_read(kFencedNotation, "<|tool_call>call:add{dc:pair:[1]}", R"(|add {"dc:pair": [1]})");
  expect_read(kFencedNotation, "Yes.<|channel>thought\nHm<channel|> No.", "(Hm)Yes. No.");
  expect_read(kFencedNotation,
              R"(<|tool_call>call:add{list:[1,{a b:None}],text:<|"|>"{x:\n<<|"|>}<tool_call|>)"
              "<|tool_call>call:now{}<tool_call|> Done.",
              R"(Done.|add {"list": [1, {"a b": null}], "text": "\"{x:\\n<"}|now {})");
  expect_read(kFencedNotation, R"(<|tool_call>call:add{<|"|>a<|"|>: "b", c: -1e3})", R"(|add {"a": "b", "c": -1e3})");
}

TEST(Notations, ReadsPythonCalls) {
  const auto expect_calls = [](const std::string& calls, std::string_view expected) {
    expect_read(kPythonNotation, "<|tool_call_start|>[" + calls + "]<|tool_call_end|>", expected);
  };
  expect_calls(R"(add(text="a\"\n", list=[False, {"k": 'v'}]), now())",
               R"(|add {"text": "a\"\n", "list": [false, {"k": "v"}]}|now {})");
  expect_calls("add(text='it's 'a', 'b' (or 'c')', count = 2)",
               R"x(|add {"text": "it's 'a', 'b' (or 'c')", "count": 2})x");
  expect_calls(R"(add(text='C:\users\'s'), now())", R"(|add {"text": "C:\\users's"}|now {})");
  expect_calls(R"(add(text="say "hi" twice"))", R"(|add {"text": "say \"hi\" twice"})");
  expect_calls("add(text='SET a='x', b='y' now', count=1)", R"(|add {"text": "SET a='x', b='y' now", "count": 1})");
  expect_calls("add(text='a', b='y')", R"(|add {"text": "a", "b": "y"})");
  expect_calls("add(list=[1, {'a': 2,}, ], text='',), add(count=1,)",
               R"(|add {"list": [1, {"a": 2}], "text": ""}|add {"count": 1})");
  expect_calls("add(text=\"\"\"a \"b\", c=\n\"\"\", word='''1''')", R"(|add {"text": "a \"b\", c=\n", "word": "1"})");
  expect_calls("add(list=(1, ('a',), (), [(2, 3)]), count=1), now()",
               R"(|add {"list": [1, ["a"], [], [[2, 3]]], "count": 1}|now {})");
  expect_calls(R"(add(text='\U0001F600\U00000022 C:\Users \UFFFFFFFF'))",
               R"(|add {"text": "😀\" C:\\Users \\UFFFFFFFF"})");
  expect_read(kPythonNotation, "<|tool_call_start|>[add(text='a')", R"(|add {"text": "a"})");
}

TEST(Notations, ReadsBracketCalls) {
  expect_read(kBracketNotation, R"([1] [TOOL_CALLS]add[ARGS]{"a": "}\"<"}[TOOL_CALLS]now_in[CALL_ID]a1B2c3D4e[ARGS]{})",
              R"([1]|add {"a": "}\"<"}|now_in {})");
}

TEST(Notations, ReadsHarmonyMessages) {
  expect_read(kHarmonyNotation, "<|channel|>final<|message|>a < b", "a < b");
  expect_read(kHarmonyNotation, "<|start|>assistant<|channel|>final <|constrain|>json<|message|>{}", "{}");
  expect_read(kHarmonyNotation, R"( to=functions.add<|channel|>commentary json<|message|>{"a": 1})",
              R"(|add {"a": 1})");
  expect_read(kHarmonyNotation,
              "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>commentary<|message|>Wait.<|end|>"
              "<|start|>assistant<|channel|>commentary to=functions.now <|constrain|>json<|message|>{}",
              "(Hm)Wait.|now {}");
  expect_read(kHarmonyNotation, "<|start|>assistant<|channel|>fin", "");
  expect_read(kHarmonyNotation,
              "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>final<|message|>Done.<|end|>",
              "Wait.\n\nDone.");
  expect_read(kHarmonyNotation, "<|channel|>commentary <|constrain|>json<|message|>{}", "{}");
  expect_read(kHarmonyNotation, "to be plain", "to be plain");
}

TEST(Notations, LeavesEverythingElseAsContent) {
  for (const Notation* notation : {&kXmlNotation, &kFencedNotation, &kPythonNotation, &kBracketNotation}) {
    for (const char* reply : {" a < b [1] \n", "ends in <", "Write `<function=add>` first.",
                              "<tool_call>\n<function=other>\n</function>\n</tool_call>", "<tool_call>\n<fun",
                              "<|tool_call>call:no{}<tool_call|>", "<|tool_call_start|>[nowhere()]<|tool_call_end|>",
                              "[TOOL_CALLS]add", "[TOOL_CALLS]other[ARGS]{}"}) {
      expect_read(*notation, reply, reply);
    }
  }
  const char* other = "<|channel|>commentary to=browser.open<|message|>{}";
  expect_read(kHarmonyNotation, other, other);
}

TEST(Notations, StreamsAStringBeforeItEnds) {
  const std::pair<const Notation*, const char*> starts[] = {
      {&kXmlNotation, "<tool_call>\n<function=add>\n<parameter=text>\nab"},
      {&kFencedNotation, R"(<|tool_call>call:add{text:<|"|>ab)"},
      {&kPythonNotation, "<|tool_call_start|>[add(text='ab"}};
  for (const auto& [notation, start] : starts) {
    EXPECT_EQ(parser_for(*notation).push(start).calls.at(0).arguments, R"({"text": "ab)");
  }
}

TEST(Notations, LimitsNamesAndNesting) {
  const std::string read =
      read_in_pieces(parser_for(kFencedNotation), "<|tool_call>call:add{a:" + std::string(100, '['), 7);
  EXPECT_EQ(read, std::string(37, '[') + R"(|add {"a": )" + std::string(63, '['));
  nlohmann::ordered_json tools;
  tools[0]["function"]["name"] = std::string(257, 'a');
  EXPECT_ERROR(CallableTools(tools, false), "256 bytes");
}

RC_GTEST_PROP(Notations, DoNotDependOnThePieces, ()) {
  const auto fragment = rc::gen::element<std::string>(
      "<function=add>", "<parameter=list>", "<parameter=maybe>", "</parameter>", "<|tool_call>call:add{", "<|\"|>",
      "<|tool_call_start|>[add(", "[TOOL_CALLS]add[ARGS]", "to=functions.add", "<|message|>", "<|end|>",
      "a=", "a:", "'", "\"", "\\", "u", "None", "1", ",", ")", "]", "[", "{", "}", "<", " ", "\n");
  std::string reply;
  for (const std::string& piece : *rc::gen::container<std::vector<std::string>>(fragment)) reply += piece;
  for (const Notation* notation :
       {&kXmlNotation, &kFencedNotation, &kPythonNotation, &kBracketNotation, &kHarmonyNotation}) {
    RC_ASSERT(read_in_pieces(parser_for(*notation), reply, 1) ==
              read_in_pieces(parser_for(*notation), reply, reply.size() + 1));
  }
}

}  // namespace
}  // namespace quire::text
