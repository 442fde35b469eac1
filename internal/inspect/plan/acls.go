package plan

import "github.com/lsnflow/lsnflow/internal/control"

// Role is a kind of client, which may have a Kafka principal of its own.
type Role string

// The roles. Operator stands for every command other than produce and consume.
const (
	Producer Role = "producer"
	Consumer Role = "consumer"
	Operator Role = "operator"
)

// Pattern says how an ACL's name matches.
type Pattern string

// The patterns, as kafka-acls spells them.
const (
	Literal  Pattern = "literal"
	Prefixed Pattern = "prefixed"
)

// ACL allows operations on one resource. Read and Write each imply Describe.
type ACL struct {
	Role Role `json:"role"`
	// Resource is topic, group or transactional-id.
	Resource   string   `json:"resource"`
	Name       string   `json:"name"`
	Pattern    Pattern  `json:"pattern"`
	Operations []string `json:"operations"`
}

const (
	read            = "Read"
	write           = "Write"
	describe        = "Describe"
	describeConfigs = "DescribeConfigs"
)

// topicRights is what one role does with each kind of topic.
type topicRights struct {
	role                                 Role
	state, cuts, commands, stops, events []string
}

// The producer reads cuts when its state is lost, and events for a resync's sweep. DescribeConfigs is how it and
// doctor refuse a topic that would lose records, and how the consumer learns how long tombstones are kept. The operator
// reads commands because verify looks for the repairs and resyncs that are waiting.
var rights = []topicRights{
	{
		role:  Producer,
		state: []string{read, write, describeConfigs}, cuts: []string{read, write, describeConfigs},
		commands: []string{read, describeConfigs}, stops: []string{read, write}, events: []string{read, write, describeConfigs},
	},
	{role: Consumer, state: []string{read}, cuts: []string{read}, stops: []string{read, write}, events: []string{read, describeConfigs}},
	{
		role:  Operator,
		state: []string{read, describeConfigs}, cuts: []string{read, describeConfigs},
		commands: []string{read, write, describeConfigs}, stops: []string{read}, events: []string{read, describeConfigs},
	},
}

// grant lists the least ACLs, for topics that exist.
func (p *Plan) grant(pipeline control.Pipeline) {
	for _, r := range rights {
		own := map[string][]string{
			pipeline.StateTopic(): r.state, pipeline.CutsTopic(): r.cuts, pipeline.CommandsTopic(): r.commands, pipeline.StopsTopic(): r.stops,
		}
		for _, topic := range p.Topics {
			operations, isOwn := own[topic.Name]
			if !isOwn {
				operations = r.events
			}
			if len(operations) > 0 {
				p.ACLs = append(p.ACLs, ACL{r.role, "topic", topic.Name, Literal, operations})
			}
		}
		for _, group := range p.Groups {
			if group.Role == r.role {
				p.ACLs = append(p.ACLs, ACL{r.role, "group", group.Name, group.Pattern, []string{read}})
			}
			// Status asks whether a consumer is running.
			if group.Role == Consumer && r.role == Operator {
				p.ACLs = append(p.ACLs, ACL{r.role, "group", group.Name, group.Pattern, []string{describe}})
			}
		}
		// A reader of the state asks whether the producer's transaction is open, so as not to wait for its end.
		operation := describe
		if r.role == Producer {
			operation = write
		}
		p.ACLs = append(p.ACLs, ACL{r.role, "transactional-id", p.TransactionalID, Literal, []string{operation}})
	}
}
