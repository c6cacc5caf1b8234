import { queryOptions } from "@tanstack/react-query";
import { api } from "./api";
import type {
  AgentAccessOut,
  ListedAgent,
  MemoryOut,
  ModelList,
  ProjectList,
  SkillList,
  UserSkillList,
} from "./schemas";

export const modelsQuery = queryOptions({
  queryKey: ["models"],
  queryFn: async () => (await api.get<ModelList>("/models")).models,
});

export const agentListQuery = queryOptions({
  queryKey: ["agents"],
  async queryFn() {
    const [{ agents }, access] = await Promise.all([
      api.get<{ agents: ListedAgent[] }>("/agents"),
      api.get<AgentAccessOut>("/agent-access"),
    ]);
    return { agents, ...access };
  },
});

export const agentsQuery = queryOptions({ ...agentListQuery, select: (list) => list.agents });

export const skillsQuery = queryOptions({
  queryKey: ["skills"],
  queryFn: () => api.get<SkillList>("/skills"),
});

export const userSkillsQuery = queryOptions({
  queryKey: ["user-skills"],
  queryFn: () => api.get<UserSkillList>("/user-skills"),
});

export const memoryQuery = queryOptions({
  queryKey: ["memory"],
  queryFn: () => api.get<MemoryOut>("/memory"),
});

export const projectsQuery = queryOptions({
  queryKey: ["projects"],
  queryFn: async () => (await api.get<ProjectList>("/projects")).projects,
});
