#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/ledger.h"
#include "base/reserver.h"
#include "server/responses/history_item.h"

namespace quire::server::responses {

// What an item takes beside its texts, in the store or in a request.
inline constexpr Bytes kItemOverheadBytes = 256;

struct FinishedResponse {
  std::string id;
  std::string body;                     // as JSON
  std::vector<HistoryItem> history;     // the whole conversation, which ends with the output
  std::vector<std::string> output_ids;  // of those last items
  std::vector<std::string> referenced;  // the ids of the stored items that its input named
};

// Recent responses, in memory. No tenant sees or evicts another's. Safe from any thread.
//
// A tenant's conversations form a tree of items, in which those that start alike share that start. So a conversation
// takes memory in proportion to its length, whether a client chains its turns or sends them all again each time. An
// item lives as long as any response whose history has it, so evicting one response never damages another.
class ResponseStore {
 public:
  // Evicts the tenant's oldest responses until all fit in `share` bytes and in the ledger's `clients` account. False
  // when this one cannot be kept. `ledger` is the same in every call.
  bool keep(int tenant, FinishedResponse response, Bytes share, const std::shared_ptr<Ledger>& ledger);
  // False when there is no such response.
  bool erase(int tenant, const std::string& id);

  // Each is empty for an unknown id. `reserve` is told the size of the copy before that is made.
  std::optional<std::string> body(int tenant, const std::string& id, const Reserver& reserve) const;
  std::optional<std::vector<HistoryItem>> history(int tenant, const std::string& id, const Reserver& reserve) const;
  std::optional<HistoryItem> output_item(int tenant, const std::string& item_id, const Reserver& reserve) const;

 private:
  struct Node {
    const Node* parent;
    HistoryItem item;

    auto operator<=>(const Node& other) const {
      const auto order = std::compare_three_way()(parent, other.parent);
      return order != 0 ? order : item <=> other.item;
    }
  };

  struct Entry {
    std::string id;
    std::string body;
    const Node* last;  // of its history; null if that is empty
    std::vector<std::string> output_ids;

    Bytes bytes() const;
  };
  using Entries = std::list<Entry>;

  struct Output {
    Entries::iterator entry;
    const Node* node;
  };

  // One tenant's.
  struct Shelf {
    void add(FinishedResponse response);
    const Node* add_path(std::vector<HistoryItem> history);
    void remove(Entries::iterator entry);

    std::map<Node, int> nodes;  // with the count of each one's children, and of the entries that end there
    Entries entries;            // the next to be evicted is first
    std::map<std::string, Entries::iterator> entry_of_id;
    std::map<std::string, Output> output_of_id;
    Bytes bytes = 0;
  };

  const Entry* find(int tenant, const std::string& id) const;
  Bytes total_bytes() const;

  mutable std::mutex mutex_;
  std::map<int, Shelf> shelves_;
  std::optional<Lease> lease_;  // from the first response on
};

}  // namespace quire::server::responses
