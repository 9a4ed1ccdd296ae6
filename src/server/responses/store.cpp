#include "server/responses/store.h"

#include <algorithm>

#include "server/limits.h"

namespace quire::server::responses {
namespace {

Bytes stored_bytes(const HistoryItem& item) { return kItemOverheadBytes + item.text_bytes(); }

Bytes entry_bytes(const std::string& body, std::size_t outputs) {
  return body.size() + (2 + outputs) * kItemOverheadBytes;
}

}  // namespace

Bytes ResponseStore::Entry::bytes() const { return entry_bytes(body, output_ids.size()); }

const ResponseStore::Node* ResponseStore::Shelf::add_path(std::vector<HistoryItem> history) {
  const Node* last = nullptr;
  int* users_of_last = nullptr;
  for (HistoryItem& item : history) {
    item.text.shrink_to_fit();
    const auto [node, is_new] = nodes.try_emplace(Node{last, std::move(item)}, 0);
    if (is_new) bytes += stored_bytes(node->first.item);
    if (is_new && users_of_last != nullptr) ++*users_of_last;
    last = &node->first;
    users_of_last = &node->second;
  }
  if (users_of_last != nullptr) ++*users_of_last;
  return last;
}

void ResponseStore::Shelf::add(FinishedResponse response) {
  // A client that names earlier items will name them again in its next turn.
  for (const std::string& id : response.referenced) {
    const auto output = output_of_id.find(id);
    if (output != output_of_id.end()) entries.splice(entries.end(), entries, output->second.entry);
  }
  const Node* node = add_path(std::move(response.history));
  response.body.shrink_to_fit();
  const auto entry =
      entries.insert(entries.end(), {response.id, std::move(response.body), node, std::move(response.output_ids)});
  bytes += entry->bytes();
  entry_of_id.emplace(entry->id, entry);
  for (auto id = entry->output_ids.rbegin(); id != entry->output_ids.rend(); ++id) {
    output_of_id.emplace(*id, Output{entry, node});
    node = node->parent;
  }
}

void ResponseStore::Shelf::remove(Entries::iterator entry) {
  for (const Node* node = entry->last; node != nullptr;) {
    const auto found = nodes.find(*node);
    --found->second;
    if (found->second > 0) break;
    bytes -= stored_bytes(node->item);
    node = node->parent;
    nodes.erase(found);
  }
  for (const std::string& id : entry->output_ids) output_of_id.erase(id);
  entry_of_id.erase(entry->id);
  bytes -= entry->bytes();
  entries.erase(entry);
}

bool ResponseStore::keep(int tenant, FinishedResponse response, Bytes share, const std::shared_ptr<Ledger>& ledger) {
  Bytes alone = entry_bytes(response.body, response.output_ids.size());
  for (const HistoryItem& item : response.history) alone += stored_bytes(item);
  if (alone > share) return false;

  const std::scoped_lock lock(mutex_);
  if (!lease_) lease_.emplace(ledger, Account::clients);
  Shelf& shelf = shelves_[tenant];
  shelf.add(std::move(response));
  // This ends, since an empty shelf asks for no more than the lease has.
  while (shelf.bytes > share || !lease_->try_resize(total_bytes(), kept_for_connections(*ledger))) {
    shelf.remove(shelf.entries.begin());
  }
  return !shelf.entries.empty();
}

bool ResponseStore::erase(int tenant, const std::string& id) {
  const std::scoped_lock lock(mutex_);
  if (find(tenant, id) == nullptr) return false;
  Shelf& shelf = shelves_.at(tenant);
  shelf.remove(shelf.entry_of_id.at(id));
  lease_.value().record(total_bytes());
  return true;
}

std::optional<std::string> ResponseStore::body(int tenant, const std::string& id, const Reserver& reserve) const {
  const std::scoped_lock lock(mutex_);
  const Entry* entry = find(tenant, id);
  if (entry == nullptr) return std::nullopt;
  reserve(entry->body.size());
  return entry->body;
}

std::optional<std::vector<HistoryItem>> ResponseStore::history(int tenant, const std::string& id,
                                                               const Reserver& reserve) const {
  const std::scoped_lock lock(mutex_);
  const Entry* entry = find(tenant, id);
  if (entry == nullptr) return std::nullopt;
  Bytes bytes = 0;
  for (const Node* node = entry->last; node != nullptr; node = node->parent) bytes += stored_bytes(node->item);
  reserve(bytes);
  std::vector<HistoryItem> items;
  for (const Node* node = entry->last; node != nullptr; node = node->parent) items.push_back(node->item);
  std::ranges::reverse(items);
  return items;
}

std::optional<HistoryItem> ResponseStore::output_item(int tenant, const std::string& item_id,
                                                      const Reserver& reserve) const {
  const std::scoped_lock lock(mutex_);
  const auto shelf = shelves_.find(tenant);
  if (shelf == shelves_.end()) return std::nullopt;
  const auto output = shelf->second.output_of_id.find(item_id);
  if (output == shelf->second.output_of_id.end()) return std::nullopt;
  reserve(stored_bytes(output->second.node->item));
  return output->second.node->item;
}

const ResponseStore::Entry* ResponseStore::find(int tenant, const std::string& id) const {
  const auto shelf = shelves_.find(tenant);
  if (shelf == shelves_.end()) return nullptr;
  const auto entry = shelf->second.entry_of_id.find(id);
  return entry == shelf->second.entry_of_id.end() ? nullptr : &*entry->second;
}

Bytes ResponseStore::total_bytes() const {
  Bytes bytes = 0;
  for (const auto& [tenant, shelf] : shelves_) bytes += shelf.bytes;
  return bytes;
}

}  // namespace quire::server::responses
