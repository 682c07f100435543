// A Transformer learns to translate from two text files, in which line N of one is the translation
// of line N of the other. It then prints a translation of each line of a third file.
//
//   example_translate train.en train.fr test.en [EPOCHS]
#include <torch/torch.h>

#include <fstream>
#include <iostream>
#include <map>
#include <regex>

#include <ferry/ferry.h>

namespace nn = torch::nn;
using torch::Tensor;

namespace {

constexpr int kWidth = 256;
constexpr int kHeads = 4;
constexpr int kLayers = 3;
constexpr int kLongest = 128;
constexpr double kDropout = 0.1;
enum Token : int64_t { kPad, kStart, kEnd, kUnknown };

using Sentence = std::vector<std::string>;

// A word keeps the space before it, so that joining the words gives the sentence back.
std::vector<Sentence> read_sentences(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw ferry::InputError("cannot read " + path, "give a text file");
  const std::regex word(" ?([^[:punct:][:space:]]+|[[:punct:]])");
  std::vector<Sentence> sentences;
  for (std::string line; std::getline(file, line);) {
    if (line.find('\0') != line.npos) throw ferry::InputError(path + " is not UTF-8", "save it so");
    line.insert(0, " ");
    Sentence& words = sentences.emplace_back(
        std::sregex_token_iterator(line.begin(), line.end(), word), std::sregex_token_iterator());
    if (words.size() >= kLongest) {
      throw ferry::InputError(c10::str(path, ":", sentences.size(), " has too many words"),
                              "put each sentence on a line of its own");
    }
  }
  return sentences;
}

// The words that occur at least twice.
struct Vocabulary {
  explicit Vocabulary(const std::vector<Sentence>& sentences) {
    std::map<std::string, int> counts;
    for (const Sentence& sentence : sentences) {
      for (const std::string& word : sentence) {
        if (++counts[word] != 2) continue;
        ids[word] = std::ssize(words);
        words.push_back(word);
      }
    }
  }

  // One row for each sentence, padded.
  Tensor encode(const std::vector<Sentence>& sentences) const {
    Tensor rows = torch::full({std::ssize(sentences), kLongest}, kPad, torch::kLong);
    for (int64_t row = 0; row < rows.size(0); ++row) {
      int64_t* next = rows.data_ptr<int64_t>() + row * kLongest;
      for (const auto& word : sentences[row])
        *next++ = ids.contains(word) ? ids.at(word) : kUnknown;
      *next = kEnd;
    }
    return rows;
  }

  std::vector<std::string> words{"", "", "", " <unk>"};
  std::map<std::string, int64_t> ids;
};

struct Attention : nn::Module {
  // Without `visible`, each word sees only itself and earlier words.
  Tensor forward(const Tensor& x, const Tensor& seen, const std::optional<Tensor>& visible) {
    const auto heads = [](const Tensor& all) {
      return all.unflatten(2, {kHeads, -1}).transpose(1, 2);
    };
    const std::vector<Tensor> pair = key_value(seen).chunk(2, 2);
    const Tensor mixed =
        torch::scaled_dot_product_attention(heads(query(x)), heads(pair[0]), heads(pair[1]),
                                            visible, is_training() ? kDropout : 0, !visible);
    return out(mixed.transpose(1, 2).flatten(2));
  }

  nn::Linear query = register_module("query", nn::Linear(kWidth, kWidth));
  nn::Linear key_value = register_module("key_value", nn::Linear(kWidth, 2 * kWidth));
  nn::Linear out = register_module("out", nn::Linear(kWidth, kWidth));
};

// PyTorch's Transformer layers with `norm_first`, which libtorch lacks. A decoder's layer also
// attends to `memory`, the encoded source.
struct Layer : nn::Module {
  explicit Layer(bool decodes) {
    for (int part = 0; part < (decodes ? 3 : 2); ++part) {
      norms.push_back(
          register_module(c10::str("norm", part), nn::LayerNorm(std::vector<int64_t>{kWidth})));
    }
    if (decodes) cross = register_module("cross", std::make_shared<Attention>());
  }

  Tensor forward(Tensor x, const Tensor& visible, const Tensor& memory = {}) {
    const auto drop = [&](const Tensor& y) { return torch::dropout(y, kDropout, is_training()); };
    const Tensor normed = norms[0](x);
    x = x + drop(self->forward(normed, normed, cross ? std::nullopt : std::optional(visible)));
    if (cross) x = x + drop(cross->forward(norms[2](x), memory, visible));
    return x + drop(down(drop(up(norms[1](x)).relu())));
  }

  std::vector<nn::LayerNorm> norms;
  std::shared_ptr<Attention> self = register_module("self", std::make_shared<Attention>());
  std::shared_ptr<Attention> cross;
  nn::Linear up = register_module("up", nn::Linear(kWidth, 4 * kWidth));
  nn::Linear down = register_module("down", nn::Linear(4 * kWidth, kWidth));
};

// The encoder or the decoder.
struct Stack : nn::Module {
  Stack(int64_t words, bool decodes)
      : tokens(register_parameter("tokens", torch::empty({words, kWidth}))) {
    for (int layer = 0; layer < kLayers; ++layer) {
      layers.push_back(register_module(std::to_string(layer), std::make_shared<Layer>(decodes)));
    }
    for (Tensor& weight : parameters()) {
      if (weight.dim() > 1) nn::init::xavier_uniform_(weight);
    }
  }

  Tensor forward(const Tensor& ids, const Tensor& visible, const Tensor& memory = {}) {
    Tensor x = torch::embedding(tokens, ids) + places.narrow(0, 0, ids.size(1));
    x = torch::dropout(x * std::sqrt(kWidth), kDropout, is_training());
    for (const auto& layer : layers) x = layer->forward(x, visible, memory);
    return norm(x);
  }

  Tensor tokens;
  Tensor places = register_parameter("places", torch::empty({kLongest, kWidth}));
  std::vector<std::shared_ptr<Layer>> layers;
  nn::LayerNorm norm = register_module("norm", nn::LayerNorm(std::vector<int64_t>{kWidth}));
};

struct Translator : nn::Module {
  Translator(int64_t source_words, int64_t target_words)
      : encoder(register_module("encoder", std::make_shared<Stack>(source_words, false))),
        decoder(register_module("decoder", std::make_shared<Stack>(target_words, true))) {}

  // Both are batch x length. Returns batch x length x words scores for each next word.
  Tensor forward(const Tensor& source, const Tensor& written) {
    const Tensor visible = source.ne(kPad).unsqueeze(1).unsqueeze(1);
    const Tensor memory = encoder->forward(source, visible);
    return torch::linear(decoder->forward(written, visible, memory), decoder->tokens);
  }

  // Greedy decoding: each word is the likeliest one after the model's own earlier words.
  Tensor translate(const Tensor& source) {
    const torch::NoGradGuard no_grad;
    eval();
    const Tensor visible = source.ne(kPad).unsqueeze(1).unsqueeze(1);
    const Tensor memory = encoder->forward(source, visible);
    Tensor written = source.new_full({source.size(0), 1}, kStart);
    while (written.size(1) < kLongest && !written.eq(kEnd).any(1).all().item<bool>()) {
      const Tensor last = decoder->forward(written, visible, memory).select(1, -1);
      written = torch::cat({written, torch::linear(last, decoder->tokens).argmax(1, true)}, 1);
    }
    return written.cpu();
  }

  std::shared_ptr<Stack> encoder;
  std::shared_ptr<Stack> decoder;
};

// Ferry captures a CUDA graph for each shape of batch, so lengths are rounded up to a few.
int64_t padded_length(const Tensor& rows) {
  return (rows.ne(kPad).sum(1).max().item<int64_t>() + 7) / 8 * 8;
}

ferry::TensorBatches batches_of(const Tensor& sources, const Tensor& targets, ferry::Split split,
                                torch::Device device) {
  const auto fetch = [=](std::span<const int64_t> indices) -> ferry::Batch {
    const Tensor rows = torch::tensor(torch::IntArrayRef(indices.data(), indices.size()));
    const Tensor source = sources.index_select(0, rows);
    const Tensor target = targets.index_select(0, rows);
    const int64_t length = std::max(padded_length(source), padded_length(target));
    // The decoder's input is the answer, one place late.
    return {.inputs = source.narrow(1, 0, length),
            .targets = target.narrow(1, 0, length),
            .more_inputs = {torch::constant_pad_nd(target.narrow(1, 0, length), {1, -1}, kStart)}};
  };
  const int batch_size = std::clamp<int>(static_cast<int>(sources.size(0) / 50), 1, 128);
  return {sources.size(0), fetch, {.batch_size = batch_size}, split, device};
}

}  // namespace

int main(int argc, char** argv) {
  return ferry::run_program([&] {
    if (argc < 4) throw ferry::InputError("it needs three files", "give train.en train.fr test.en");
    const std::vector<Sentence> sources = read_sentences(argv[1]);
    const std::vector<Sentence> targets = read_sentences(argv[2]);
    const std::vector<Sentence> unseen = read_sentences(argv[3]);
    if (sources.size() != targets.size()) {
      throw ferry::InputError(
          c10::str(argv[1], " has ", sources.size(), " lines, and ", argv[2], " ", targets.size()),
          "line N of one must translate line N of the other");
    }
    const Vocabulary from(sources);
    const Vocabulary to(targets);

    const torch::Device device = torch::cuda::is_available() ? torch::kCUDA : torch::kCPU;
    ferry::TensorBatches train =
        batches_of(from.encode(sources), to.encode(targets), ferry::Split::training, device);
    torch::manual_seed(0);
    const auto net = std::make_shared<Translator>(from.words.size(), to.words.size());
    const ferry::Loss loss = [](const Tensor& scores, const ferry::Batch& batch) {
      return torch::cross_entropy_loss(scores.flatten(0, 1), batch.targets.flatten(), {},
                                       torch::Reduction::Mean, kPad, /*label_smoothing=*/0.1);
    };
    ferry::Trainer(
        net, loss,
        {.kind = ferry::OptimizerKind::adamw, .lr = 0.001, .beta2 = 0.98, .clip_norm = 1},
        {.epochs = argc > 4 ? std::stoi(argv[4]) : 12,
         .cuda_graph = device.is_cuda(),
         .schedule = {.warmup_epochs = 1}})
        .fit(train);

    for (const Tensor& part : from.encode(unseen).split(100)) {
      const Tensor written = net->translate(part.narrow(1, 0, padded_length(part)).to(device));
      const auto ids = written.accessor<int64_t, 2>();
      for (int64_t row = 0; row < ids.size(0); ++row) {
        std::string line;
        for (int64_t place = 0; place < ids.size(1) && ids[row][place] != kEnd; ++place) {
          line += to.words[ids[row][place]];
        }
        std::cout << line.substr(line.starts_with(' ') ? 1 : 0) << '\n';
      }
    }
    return 0;
  });
}
