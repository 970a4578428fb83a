"""The ONNX graph builder for `core.models.cfpl`."""

from spooflens.core.onnx.builders.base import NetworkGraph
from spooflens.core.onnx.builders.clip import (
    build_class_token_readout,
    build_image_trunk,
    build_patch_statistics,
    build_text_encoder,
)
from spooflens.core.onnx.builders.layers import (
    apply_gelu,
    apply_layer_norm,
    apply_linear,
    apply_multihead_attention,
    apply_residual_block,
    normalize_l2,
)
from spooflens.core.onnx.graph_builder import GraphValue, GraphValues
from spooflens.core.onnx.weights import LazyWeights


class CfplGraph(NetworkGraph):
    """Mirrors `Cfpl` in evaluation mode."""

    def build_trunk(self, crops: GraphValue) -> GraphValues:
        return build_image_trunk(crops, self.weights / "image", self.activation)

    def build_neck(self, trunk_outputs: GraphValues) -> GraphValues:
        tokens, statistics = trunk_outputs["tokens"], trunk_outputs["statistics"]
        graph, width = tokens.graph, tokens.sample.shape[2]
        if not self.config.shortcut:
            tokens = apply_residual_block(tokens, self.weights / "last_block", self.activation)
            statistics = graph.Concat(statistics, build_patch_statistics(tokens)[:, None], axis=1)
        last = statistics[:, -1:]
        visual = {
            "content": (tokens[:, 1:] - last[:, :, :width]) / last[:, :, width:],
            "style": statistics.mean(1, keepdims=True),
        }
        kinds = [kind for kind in visual if self.config.prompts in (kind, "both")]
        prompts = {kind: _build_qformer(visual[kind], self.weights / "qformers" / kind) for kind in kinds}
        inputs = {"tokens": trunk_outputs["tokens"], "texts": self._encode_prompts(prompts)}
        if self.config.statistic_layers:
            inputs["statistics"] = statistics[:, [layer - 1 for layer in self.config.statistic_layers]].reshape(0, -1)
        return inputs

    def _encode_prompts(self, prompts: GraphValues) -> GraphValue:
        graph = next(iter(prompts.values())).graph
        if self.config.shortcut:
            texts = [
                apply_linear(prompt.mean(1, keepdims=True), self.weights / "shortcuts" / kind)
                for kind, prompt in prompts.items()
            ]
            return graph.Concat(*texts, axis=1)
        all_prompts = graph.Concat(*prompts.values(), axis=1)
        text = build_text_encoder(
            all_prompts.reshape(-1, self.config.queries, all_prompts.sample.shape[2]),
            self.weights / "text",
            self.activation,
        )
        return text.reshape(-1, len(prompts), text.sample.shape[1])

    def build_classifier(self, inputs: GraphValues) -> tuple[GraphValue, GraphValue]:
        head = self.weights / "head"
        modulation = _build_gate(inputs["texts"], head / "gate") if self.config.gate else inputs["texts"].mean(1)
        image_feature = build_class_token_readout(inputs["tokens"], head / "readout", self.activation)
        feature = modulation * image_feature
        logits = apply_linear(feature, head / "classifier")
        if self.config.captions:
            logits = logits + _build_caption_classifier(image_feature, head / "captions")
        if not self.config.statistic_layers:
            return logits, feature
        mean, std = head["statistics.centre"], head["statistics.spread"]
        standardized = (inputs["statistics"] - mean) / (std * len(mean) ** 0.5)
        term = apply_linear(standardized, head / "statistics")
        if self.config.close_expert:
            closeness = term.graph.Sigmoid(apply_linear(standardized, head / "close.closeness"))
            term = term + closeness * (apply_linear(standardized, head / "close.classifier") - term)
        return logits + term, standardized


def _build_caption_classifier(image_feature: GraphValue, captions: LazyWeights) -> GraphValue:
    vectors = captions["vectors"]
    similarities = (normalize_l2(image_feature) @ vectors.reshape(-1, vectors.shape[2]).T).reshape(0, 2, -1)
    logits = image_feature.graph.ReduceLogSumExp(similarities, [2], keepdims=False)
    return (logits - logits.mean(1, keepdims=True)) * captions["scale"]


def _build_gate(texts: GraphValue, gate: LazyWeights) -> GraphValue:
    graph = texts.graph
    return graph.Sigmoid(apply_linear(graph.Relu(apply_linear(texts.reshape(0, -1), gate / 1)), gate / 3))


def _build_qformer(visual: GraphValue, qformer: LazyWeights) -> GraphValue:
    """Return the prompt. The queries are constant until the first cross-attention, so ONNX Runtime folds that part."""
    visual, queries = apply_linear(visual, qformer / "project"), visual.graph.add_constant(qformer["queries"][None])
    for block in (qformer / "blocks").list_children():
        normed = apply_layer_norm(queries, block / "self_norm")
        queries = queries + apply_multihead_attention(normed, normed, block / "self_attention")
        normed, sources = (
            apply_layer_norm(queries, block / "query_norm"),
            apply_layer_norm(visual, block / "visual_norm"),
        )
        queries = queries + apply_multihead_attention(normed, sources, block / "cross_attention")
        hidden = apply_linear(apply_layer_norm(queries, block / "mlp_norm"), block / "mlp.0")
        queries = queries + apply_linear(apply_gelu(hidden), block / "mlp.2")
    return queries
