package control

import "strings"

// PipelineOf returns the pipeline that a topic is the state of, if it is one's.
func PipelineOf(stateTopic string) (Pipeline, bool) {
	name, found := strings.CutSuffix(stateTopic, Pipeline("").StateTopic())
	return Pipeline(name), found && name != ""
}

// DestinationOf returns the destination's id in the name of one of the pipeline's consumer groups. An id has no dot, and
// so no group of a pipeline with a longer name counts.
func (p Pipeline) DestinationOf(group string) (id string, found bool) {
	id, found = strings.CutPrefix(group, p.ConsumerGroup(""))
	return id, found && id != "" && !strings.Contains(id, ".")
}
