// The requesters that send a load through lutd's C++ client.
#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "client/lutctl/load/load.h"
#include "lutd/client.h"

namespace lutd::lutctl::load {

// Calls Client::Gather, which copies the indices and the rows.
class CopyingRequester final : public Requester {
 public:
  CopyingRequester(Client client, std::string table)
      : client_(std::move(client)), table_(std::move(table)) {}

  void Prepare(const Gather& /*gather*/) override { rows_ = Tensor(); }

  absl::StatusOr<Bytes> Send(const Gather& gather) override {
    rows_ = client_.Gather(table_, gather.indices.view());
    if (!rows_.ok()) return rows_.status();
    return rows_->bytes;
  }

 private:
  const Client client_;
  const std::string table_;
  absl::StatusOr<Tensor> rows_;
};

// Keeps the indices and the rows in the client's buffers.
class ZeroCopyRequester final : public Requester {
 public:
  ZeroCopyRequester(Client client, const std::string& table, Buffer indices, Buffer rows)
      : client_(std::move(client)),
        indices_(std::move(indices)),
        rows_(std::move(rows)),
        request_(GatherRequest{table, indices_.view()}) {}

  void Prepare(const Gather& gather) override {
    std::copy_n(gather.indices.bytes.data(), indices_.bytes.size(), indices_.bytes.data());
  }

  absl::StatusOr<Bytes> Send(const Gather& /*gather*/) override {
    const absl::StatusOr<LookupResults> results = client_.LookupInto(request_, rows_);
    if (!results.ok()) return results.status();
    return rows_.bytes;
  }

 private:
  const Client client_;
  const Buffer indices_;
  const Buffer rows_;
  const LookupRequest request_;
};

}  // namespace lutd::lutctl::load
